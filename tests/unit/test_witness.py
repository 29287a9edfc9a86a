"""What a pod makes of the server's list of connections, and how far it trusts its grant."""

from hypothesis import given
from hypothesis import strategies as st

from poolwarden.contract.grant import Seat
from poolwarden.contract.message import Backends
from poolwarden.engine.server.allowance import Backing, allowance
from poolwarden.engine.server.tally import Beacon, Sighting, Tally, read_beacon
from poolwarden.pod.trust import Trust

SEAT = Seat("own", ("partner",))


def headcount(*looks):
    """One look a second, each with the number of other connections and the beacons among them."""
    tally = Tally()
    for at, (others, *beacons) in enumerate(looks):
        tally.add(Sighting(at, 2, Backends("server"), others, beacons))
    return tally.headcount(SEAT, len(looks) - 1)


def test_outsiders_are_those_of_no_known_pooler_that_stay_for_a_moment():
    known = Beacon("own", 33, 10, 12), Beacon("partner", 1, 20, 20), Beacon("stranger", 1, 5, 5)
    calm, crowded = (35, *known), (75, *known)
    assert headcount(calm, calm, crowded, calm, calm).outsiders == 5
    assert headcount(calm, crowded, crowded, crowded).outsiders == 45
    assert headcount(*[crowded] * 3, *[calm] * 3).outsiders == 45
    assert headcount(*[crowded] * 3, *[calm] * 7).outsiders == 5


def test_a_peer_is_missed_only_after_several_looks():
    here, away = (5, Beacon("own", 33, 5, 70)), (0,)
    assert headcount(here, away, away).peers == {33: 70}
    assert not headcount(away).is_complete
    missed = headcount(here, *[away] * 4)
    assert (missed.is_complete, missed.peers) == (True, {})


def test_a_beacon_cannot_claim_more_connections_than_the_server_has():
    assert headcount((13, Beacon("own", 33, 10, 10), Beacon("liar", 1, 9000, 9000))).poolers == {"liar": 3}


def test_only_a_well_formed_name_is_a_beacon():
    beacon = Beacon("0a1b", 16383, 10, 262143)
    assert read_beacon(str(beacon)) == beacon
    assert not any(
        map(read_beacon, ["", "poolwarden", "poolwarden a 1 -2 3", "poolwarden a 1 2 " + "9" * 40])
    )


@given(st.randoms(use_true_random=True), st.integers(1, 16), st.integers(2, 40), st.integers(0, 88))
def test_pods_with_no_operator_never_take_more_than_is_unclaimed(rng, count, share, others):
    allowed = 88
    shown, usable, opened = ([0] * count for _ in range(3))
    claims, announced = [share] * count, [None] * count
    for _ in range(60 * count):
        pod, event = rng.randrange(count), rng.random()
        if event < 0.2:
            opened[pod] = usable[pod]
        elif event < 0.25 and not any(usable):
            others = rng.randint(0, others)
        elif announced[pod] is None:
            shown[pod], announced[pod] = max(claims[pod], opened[pod]), claims[pod]
        else:
            peers = [Beacon("own", n, opened[n], shown[n]) for n in range(count) if n != pod]
            sighting = Sighting(
                0, announced[pod], Backends(), others + sum(each.open for each in peers), peers
            )
            usable[pod], claims[pod] = allowance(
                share, least=2, opened=opened[pod], backing=Backing.ALONE, sighting=sighting, allowed=allowed
            )
            announced[pod] = None
        assert others + sum(usable) <= allowed
    assert sum(usable) >= 2 or allowed - others < 2 * count


def test_a_pod_doubts_its_grant_at_first_and_after_any_time_out_of_touch():
    trust = Trust(0)
    assert [trust.observe(now, server_answered_at=now) for now in (1, 3)] == [Backing.ASKING, Backing.ALONE]
    trust.vouch(4)
    challenge = trust.challenge
    assert {trust.observe(now, server_answered_at=now) for now in range(4, 60)} == {Backing.VOUCHED}
    # The process was frozen, and the server answers again before the pod has noticed the gap.
    assert trust.observe(90, server_answered_at=90) == Backing.ASKING
    assert trust.challenge != challenge
