"""Sourced in a gdb that has the sample controller: prints the API's signatures, and what some calls give."""

import inspect
import json

from gdbext import api

CALLS = [
    "api.read('node_record_count').number()",
    "api.read('*job_list').address == api.read('job_list').number()",
    "api.read('job_list').follow().number('count')",
    "api.read('node_record_table_ptr').elements('', 2)[1].text('name')",
    "api.read('no_such_variable')",
    "api.read('node_record_count = 1')",
    "api.run('no-such-command')",
    "api.run('slurm-jobs', '--no-such-flag')",
    "api.run('slurm-jobs', 101)['tables']['jobs'][0]['name']",
    "isinstance(api.read('job_list'), api.Record)",
    "job.follow('step_list').number('count')",
    "job.has('job_id'), job.has('no_such_field')",
    "job.member('job_id').number()",
    "job.number('no_such_field')",
    "job.number('no_such_field|job_id')",
    "job.text('name')",
    "api.read('(char *)0').text(), api.read('(long *)0').follow()",
    "list(api.slurm_bits(0))",
    "list(api.slurm_bits(job.member('node_bitmap')))",
    "list(api.slurm_bits(job.number('node_bitmap')))",
    "[each.number('job_id') for each in api.slurm_list(api.read('job_list'), 'struct job_record')]",
]


def described(name, value):
    yield name
    if inspect.isroutine(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values(), 1):
            yield f"{name} parameter {position} is {parameter.name}, {parameter.kind.name.lower()}"
            if parameter.default is not parameter.empty:
                yield f"{name} parameter {position} may be left out"


def result(call, job):
    try:
        return f"{call} gives {eval(call, {'api': api, 'job': job})!r}"
    except api.Error:
        return f"{call} raises api.Error"


def probe(members):
    job = next(api.slurm_list(api.read("job_list"), "struct job_record"))
    return {
        "gdbext.api": [fact for name in api.__all__ for fact in described(name, getattr(api, name))],
        "gdbext.api.Record": [fact for name in members for fact in described(name, getattr(job, name))],
        "calls": [result(call, job) for call in CALLS],
    }


print(json.dumps(probe(globals()["MEMBERS"])))
