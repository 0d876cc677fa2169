"""The list walk on fake memory with any one word damaged."""

import struct

from hypothesis import given
from hypothesis import strategies as st

from gdbext.daemons.torque.chains import walk_links
from tests.support.fakes import FakeMemory

HEAD, SIZE = 0x1000, 24


def ring(count):
    links = [HEAD + SIZE * index for index in range(count + 1)]
    words = []
    for index, link in enumerate(links):
        words += [links[index - 1], links[(index + 1) % len(links)], link if index else 0]
    return links, words


def walk(words):
    return walk_links(FakeMemory({HEAD: struct.pack(f"<{len(words)}Q", *words)}), HEAD)


@given(st.integers(0, 20))
def test_a_whole_list_is_read_in_order(count):
    links, words = ring(count)
    assert walk(words)[:2] == (links[1:], None)


@given(st.integers(1, 12), st.data())
def test_one_wrong_word_is_noticed_and_loses_nothing(count, data):
    links, words = ring(count)
    index = data.draw(st.integers(0, len(words) - 1).filter(lambda index: index != 2))
    words[index] = data.draw(
        st.sampled_from([0, 0x10, 1 << 63, *links]).filter(lambda word: word != words[index])
    )
    chain = walk(words)
    assert chain.damage
    assert sorted(chain.elements) == links[1:]
