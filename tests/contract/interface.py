"""What a script may type or import, as facts by subject."""

import json
import re
from pathlib import Path

from tests.contract.product import finished
from tests.support.samples import Sample

_PROBE = Path(__file__).with_name("api_probe.py")
_NEXT = "the next command"


def _commands(overview):
    return re.findall(r"^  ([a-z][a-z-]*) +[A-Z]", overview, re.MULTILINE)


def _choices(what, placeholder):
    is_listed = re.fullmatch(r"\{[a-z,-]+\}|[a-z-]+(\|[a-z-]+)+", placeholder)
    return {f"{what} may be {word}" for word in re.findall("[a-z-]+", placeholder) if is_listed}


def arguments_in(help_text):
    """The names of placeholders are left out, as no script types them."""
    required = re.sub(r"\[[^]]*\]", "", help_text.partition("\n\n")[0]).split()
    facts, position = set(), 0
    for section in help_text.split("\n\n"):
        for entry in re.findall(r"^  (\S.*?)(?:  |$)", section, re.MULTILINE):
            if section.startswith("positional arguments:"):
                position += 1
                facts |= {f"argument {position}"} | _choices(f"argument {position}", entry)
                if entry not in required:
                    facts.add(f"argument {position} may be left out")
            elif re.match("--?[a-z]", entry):
                forms = [form.split() for form in entry.split(", ")]
                flag, *value = forms[-1]
                facts.add(f"{flag} takes {'a' if value else 'no'} value")
                facts |= {f"{flag} is also {form[0]}" for form in forms[:-1]} | _choices(flag, "".join(value))
    return facts


def in_the_shell(product):
    names = _commands(product.shell("--help").stdout)
    return {name: arguments_in(product.shell(name, "--help").stdout) for name in names}


def in_gdb(product):
    names = _commands(product.batch((), "gdbext").stdout)
    lines = [line for name in names for line in (f"echo {_NEXT}", f"{name} --help")]
    return dict(zip(names, map(arguments_in, product.batch((), *lines).stdout.split(_NEXT)[1:])))


def in_python(product):
    members = re.findall(r"^\| `\.(\w+)", (product.root / "docs/python-api.md").read_text(), re.MULTILINE)
    with Sample("slurm-14.03.5/slurmctld") as sample:
        done = product.batch(("-p", sample.pid), f"python MEMBERS = {members}", f"source {_PROBE}")
    printed = re.search("^{.*", done.stdout, re.MULTILINE)
    assert printed, done.stderr
    return {subject: set(facts) for subject, facts in json.loads(printed[0]).items()}


def around_the_commands(product):
    printers = product.batch((), "info pretty-printer global gdbext").stdout.partition("  gdbext\n")[2]
    variables = re.findall(r"^\| Variable .*\n((?:\|.*\n)+)", product.manual(), re.MULTILINE)
    # As the script that pip installs does.
    script = "import sys; from gdbext.cli.main import main; sys.exit(main())"
    version = finished(product.start_python("-c", "import gdbext; print(gdbext.__version__)")).stdout
    starts = {
        "python -m gdbext": product.shell("--version"),
        "gdbext.cli.main:main": finished(product.start_python("-c", script, "--version")),
    }
    return {
        "pretty-printers": {f"gdbext;{name}" for name in re.findall(r"^    (\S+)$", printers, re.MULTILINE)},
        "environment": set(re.findall(r"^\| `(\w+)`", "".join(variables), re.MULTILINE)),
        "entry-points": {
            f"{name} --version prints gdbext.__version__"
            for name, done in starts.items()
            if (done.returncode, done.stdout) == (0, f"gdbext {version}")
        },
    }


PARTS = {"shell": in_the_shell, "gdb": in_gdb, "python": in_python, "surroundings": around_the_commands}
