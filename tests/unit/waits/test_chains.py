from gdbext.linux import channels, sleeps, sockets
from gdbext.linux.channels import Channel, End
from gdbext.linux.peers import Peer, PeerThread
from gdbext.linux.process_facts import Surroundings
from gdbext.linux.sleeps import Sleep
from gdbext.linux.sockets import Socket, Traffic
from gdbext.views.hang import chains as words
from gdbext.waits import chains, queues
from gdbext.waits.chains import Neighbours, State
from tests.unit.triage.hang.threads import facts

READS = Sleep("recv", sleeps.READ, reads=[3], number=3)


def connection(remote="127.0.0.1:6819", ends=(), **more):
    socket = Socket("TCP", sockets.STREAM, "127.0.0.1:40000", remote, is_outgoing=True, peer=len(ends))
    return Channel(3, channels.SOCKET, "socket:[1]", list(ends), socket=socket._replace(**more))


def around(channel, *peers):
    return facts()._replace(surroundings=Surroundings([channel], list(peers), True, "", [], [], []))


def peer(pid, state="S", sleep=None, channel=None):
    return Peer(
        pid,
        f"peer{pid}",
        state,
        1,
        threads=[PeerThread(pid, state, 0, "", sleep)],
        channels=[channel] * bool(channel),
    )


def test_a_peer_on_another_host_is_named_with_the_command_to_run_there():
    chain = Neighbours(around(connection("192.0.2.7:6819"))).of_sleep(READS)
    assert words.last_link(chain) == "192.0.2.7:6819, on another host, does not answer"
    assert words.advice(chain).startswith("On 192.0.2.7, run `gdbext triage -p PID`")


def test_a_chain_goes_through_a_server_that_waits_in_turn():
    middle = peer(20, sleep=READS, channel=connection("127.0.0.1:3306", [End(30, 9)]))
    chain = Neighbours(around(connection(ends=[End(20, 8)]), middle, peer(30, "T"))).of_sleep(READS)
    assert [(link.peer.pid, link.state) for link in chain] == [(20, State.WAITS), (30, State.STOPPED)]


def test_one_sound_holder_of_the_other_end_is_enough():
    known = around(connection(ends=[End(20, 8), End(30, 8)]), peer(20, "T"), peer(30, "R"))
    assert not chains.is_stuck(Neighbours(known).of_sleep(READS))


def test_a_peer_that_was_seen_to_move_is_not_stuck_in_the_kernel():
    known = around(connection(ends=[End(20, 8)]), peer(20, "D"))
    assert [chains.is_stuck(Neighbours(known, moved).of_sleep(READS)) for moved in (set(), {20})] == [
        True,
        False,
    ]


def test_only_the_side_that_spoke_last_on_its_own_connection_waits_for_an_answer():
    def is_asking(**more):
        return Neighbours(around(connection(**more))).is_asking(READS, False)

    assert is_asking(traffic=Traffic(9, 9, 2.0, 3.0))
    assert not is_asking(traffic=Traffic(9, 9, 3.0, 2.0))
    assert not is_asking(traffic=Traffic(9, 9, 2.0, 3.0), is_accepted=True)


def test_unread_bytes_drain_if_more_were_read_although_as_many_wait():
    def queue(received):
        (found,) = queues.find(
            around(connection(unread=10, traffic=Traffic(0, received, None, 0.0)))
        ).values()
        return found

    assert (queues.has_drained(queue(10), queue(10)), queues.has_drained(queue(10), queue(50))) == (
        False,
        True,
    )
