import asyncio
import threading
import time

import pytest

from sayso import ApprovalRequired, Denied, Halted, InputError

pytestmark = pytest.mark.both_stores

OPEN = 'default = "allow"'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir(exist_ok=True)
    return tmp_path / "project"


def story(guard):
    told = ("event", "kind", "exit_code", "number")
    return [
        " ".join(str(event[name]) for name in told if event.get(name) is not None)
        for event in guard.store.events("s1")
        if event["event"].startswith(("verif", "repair"))
    ]


def test_a_failure_is_handed_back_and_a_repair_completes_the_session(make_guard, folder):
    guard = make_guard(OPEN)
    with guard.session("s1", task="t", verify="cat done.txt", cwd=folder) as session:
        for step in session.steps():
            if report := session.finish(f"try {step}"):
                assert "exited with code 1" in report and "cat: done.txt" in report
                assert session.messages() == [{"role": "user", "content": report}]
                (folder / "done.txt").touch()
    assert (session.status, guard.store.session("s1").final_text) == ("complete", "try 2")
    assert story(guard) == [
        "verification_attempted",
        "verification_failed exit 1",
        "repair_attempted 1",
        "verification_attempted",
        "verification_succeeded",
    ]
    assert [call.args for call in guard.store.calls(tool="shell")] == [{"command": "cat done.txt"}] * 2


def test_repairs_are_bounded_across_resumes(make_guard, folder):
    guard = make_guard(OPEN)
    outcomes = []
    for _ in range(3):
        with guard.session("s1", task="t", verify="false", cwd=folder) as session:
            outcomes.append((bool(session.finish()), session.status))
    assert outcomes == [(True, "open"), (True, "open"), (False, "verify_failed")]
    with guard.session("s1") as session:
        assert session.status == "verify_failed"
    with guard.session("s1", max_repairs=3) as session:
        assert (session.status, session.finish(), session.status) == ("open", None, "verify_failed")
    assert guard.store.session("s1").repairs == 3


@pytest.mark.parametrize(
    ("policy", "ceiling"), [(OPEN + '\ndeny = ["shell(touch *)"]', None), (OPEN, "read_only")]
)
def test_a_denied_command_never_runs_and_completes_nothing(make_guard, folder, policy, ceiling):
    guard = make_guard(policy)
    with (
        guard.run(ceiling=ceiling),
        guard.session("s1", task="t", verify="touch ran", cwd=folder) as session,
        pytest.raises(Denied),
    ):
        session.finish()
    assert not (folder / "ran").exists() and guard.store.session("s1").status == "open"
    assert story(guard) == ["verification_attempted", "verification_failed refused"]


def test_a_held_command_runs_once_it_is_approved(make_guard, folder):
    guard = make_guard('default = "ask"', approver="queue")
    with (
        pytest.raises(ApprovalRequired) as held,
        guard.session("s1", task="t", verify="touch ran", cwd=folder, max_repairs=0) as session,
    ):
        session.finish()
    guard.store.approve(held.value.id)
    with guard.session("s1") as session:
        session.finish()
    assert session.status == "complete" and (folder / "ran").exists()


def test_a_time_out_ends_the_command_and_its_children(make_guard, folder):
    guard = make_guard(OPEN)
    command = "echo begun; (sleep 1; touch late) & sleep 30"
    with guard.session("s1", task="t", verify=command, cwd=folder, verify_timeout=0.3) as session:
        assert session.finish().endswith("did not finish in 0.3 seconds.\nbegun")
    time.sleep(1)
    assert not (folder / "late").exists() and story(guard)[1] == "verification_failed timeout"


def test_a_command_that_cannot_start_has_failed(make_guard, folder):
    guard = make_guard(OPEN)
    with guard.session("s1", task="t", verify="true", cwd=folder / "gone") as session:
        assert "could not be run" in session.finish()
    assert story(guard)[1] == "verification_failed not_run"


def test_only_the_end_of_long_output_is_handed_back(make_guard, folder):
    with make_guard(OPEN).session(task="t", verify="seq 500000; false", cwd=folder) as session:
        report = session.finish()
    assert report.endswith("499999\n500000") and len(report) < 8200


def test_a_halt_stops_it(make_guard, folder):
    guard = make_guard(OPEN)
    halt = threading.Timer(0.3, guard.store.halt)
    halt.start()
    with guard.session(task="t", verify="sleep 20; touch ran", cwd=folder) as session, pytest.raises(Halted):
        session.finish()
    halt.join()
    assert not (folder / "ran").exists()


def test_cancelling_ends_it_and_leaves_the_session_open(make_guard, folder):
    guard = make_guard(OPEN)

    async def main():
        async with guard.session("s1", task="t", verify="touch begun; sleep 20", cwd=folder) as session:
            finishing = asyncio.create_task(session.finish())
            while not (finishing.done() or (folder / "begun").exists()):
                await asyncio.sleep(0.01)
            finishing.cancel()
            await finishing

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert (next(guard.store.calls()).status, guard.store.session("s1").status) == ("cancelled", "open")


def test_a_command_that_was_masked_is_never_run_from_the_store(make_guard, folder):
    guard, command = make_guard(OPEN), "test 4111111111111111 -gt 1"
    with guard.session("s1", task="t", verify=command, cwd=folder):
        pass
    with pytest.raises(InputError, match="give verify again"), guard.session("s1"):
        pass
    with guard.session("s1", verify=command) as session:
        session.finish()
    assert session.status == "complete" and "4111111111111111" not in repr(list(guard.store.events("s1")))


def test_a_replayable_run_verifies_the_work_as_it_is_now(make_guard, folder):
    guard = make_guard(OPEN)
    for _ in range(2):
        with (
            guard.run("r1", replay=True),
            guard.session("s1", task="t", verify="cat done.txt", cwd=folder) as session,
        ):
            session.finish()
        (folder / "done.txt").touch()
    assert session.status == "complete"
