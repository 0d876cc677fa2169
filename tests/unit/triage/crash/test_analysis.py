import signal
import struct as packing

from gdbext.base.problems import Problems
from gdbext.report import Report
from gdbext.target.debugger import RegisterVariable
from gdbext.triage.crash import analysis, fault
from gdbext.views import crash as view
from tests.support.fake_debugger import FakeDebugger, FakeFrame, FakeThread
from tests.support.fakes import FakeProcess, integer, pointer, struct

DETAILS = struct("struct details", cpus=integer(), nodes=integer())
JOB = struct("struct job", id=integer(), details=pointer(DETAILS))


def crashed(number, address, *code, has_decoder=True, **registers):
    """In `count`, at its second instruction, with a job whose members are all 0."""
    process = FakeProcess(JOB)
    start, job = process.function("count", *code, "ret"), process.new(JOB)
    frame = FakeFrame("count", start + 1, rdi=job, **registers)
    info = packing.pack("<3i4xQ", number, 0, 1, address)
    named = [(start + n, RegisterVariable("job", pointer(JOB), "count", "rdi")) for n in range(2)]
    if not has_decoder:
        process.memory.arch = process.memory.arch._replace(decoder=None)
    return process.target(
        FakeDebugger(FakeThread(7, frame, signal_info=info), code=process.code, in_registers=named)
    )


def explained(target):
    problems = Problems()
    results = list(analysis.explain(fault.find(target), problems))
    return results, next(each for each in results if isinstance(each, analysis.Crash)), problems


def null_details(**settings):
    return crashed(signal.SIGSEGV, 4, "mov 0x8(%rdi),%rax", "mov 0x4(%rax),%eax", rax=0, **settings)


def test_a_null_pointer_is_named_by_where_it_was_read():
    _, crash, problems = explained(null_details())
    assert (crash.cause.code, crash.trail.at_fault.expression) == ("null-pointer", "job->details")
    assert "not-checked" not in [gap.code for gap in problems.gaps]


def test_a_divisor_is_named():
    _, crash, _ = explained(crashed(signal.SIGFPE, 0, "mov (%rdi),%ecx", "idiv %ecx", rcx=0))
    assert (crash.cause.code, crash.trail.at_fault.expression) == ("division-by-zero", "job->id")


def test_without_a_decoder_the_place_is_given_and_the_tracing_is_unchecked():
    _, crash, problems = explained(null_details(has_decoder=False))
    assert (crash.place.function, crash.trail.at_fault) == ("count", None)
    assert "not-checked" in [gap.code for gap in problems.gaps]


def test_a_thread_that_was_only_stopped_has_no_fault():
    assert fault.find(crashed(signal.SIGSTOP, 0, "nop", "nop")) is None


def test_the_view_chooses_the_keys():
    report = Report("crash-explain")
    view.show(explained(null_details())[0], report)
    assert [report.summary[key] for key in ("tid", "expression", "fault_address")] == [
        7,
        "job->details",
        "0x4",
    ]
