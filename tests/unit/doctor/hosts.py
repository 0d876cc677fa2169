"""A host whose settings are files that the test wrote."""

from gdbext.doctor.host import Host


def judged(tmp_path, files, check):
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    return {each.code: each for each in check(Host(str(tmp_path))) if each.severity}
