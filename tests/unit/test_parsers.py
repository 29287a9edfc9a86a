"""The fuzzer's targets on seeded changes to its samples, and on text that could make a pattern slow."""

import random
import time

import pytest

from tests.fuzz import targets
from tests.harness import raw


@pytest.mark.parametrize("target", targets.SEEDS, ids=lambda target: target.__name__)
def test_changed_samples_are_taken_or_refused(target):
    dice, samples = random.Random(6432), targets.SEEDS[target]
    for _ in range(3000):
        data = bytearray(dice.choice(samples))
        for _ in range(dice.randrange(4)):
            start, other = dice.randrange(len(data) + 1), dice.choice(samples)
            piece = dice.choice([dice.randbytes(1), b"\0", b"", other[dice.randrange(len(other)) :]])
            data[start : start + dice.choice([0, 1, 1, 5])] = piece
        target(bytes(data))


@pytest.mark.parametrize(
    "piece",
    [" ", "/*", "/* ", "--", "'", '"', "e'", "set ", "set/*", "set_config(", "set_config('", "; ", "$",
     "create ", "execute ", "update ", "1",
     ";--", "set--", "create--\n", "set--\n", "e'\\'", 'execute "', "set a.", "set a=1"],
)  # fmt: skip
def test_reading_a_text_takes_time_in_proportion_to_its_length(piece):
    def seconds(size):
        began = time.process_time()
        targets.sql(b"set temp set_config pg_settings prepare " + piece.encode() * (size // len(piece)))
        return time.process_time() - began

    # Ten times the text would take a hundred times as long if any pattern were quadratic.
    assert seconds(300_000) < 40 * max(seconds(30_000), 0.01)


def test_a_close_of_the_poolers_own_may_fail_just_before_a_deallocate():
    twice = raw.parse("", "a") * 2 + raw.describe("a") + raw.SYNC
    targets.relay(b"\0\0" + b"\xff" * 18 + b"|" + twice + raw.query("DEALLOCATE a"))


@pytest.mark.parametrize("body", [b"", b"II"])
def test_a_ready_for_query_of_a_bad_length_is_refused_wherever_it_is_split(body):
    targets.rows(b"Z" + (4 + len(body)).to_bytes(4) + body)
