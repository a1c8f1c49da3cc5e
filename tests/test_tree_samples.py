import gzip
import hashlib
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import shiftbayes as sb
from shiftbayes.trees import statements, unpacking
from tests.test_trees import NEXML

HEAD = "#NEXUS\nbegin trees;\ntranslate 1 a, 2 'b;\n', 3 c;\n"


def newick(number, note=""):
    """Its crown age is its number."""
    return f"((1[&n={note}]:0.5,2:0.5):{number - 0.5},3:{number});"


def nexus(count, note=""):
    return HEAD + "".join(f"tree STATE_{n} = {newick(n + 1, note)}\n" for n in range(count))


FORMS = {
    "nexus": nexus(100) + "end;",
    "awkward comments": nexus(100, "';\n[;]"),
    "newick": "".join(map(newick, range(1, 101))),
    "trace": "Iteration\tPrior\tpsi\r\n"
    + "".join(f"{n}\t-1.5\t{newick(n + 1)}\r\n" for n in range(100)),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "sample"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_burn_in_and_thinning(form, pack, saved, monkeypatch):
    monkeypatch.setattr(unpacking, "PIECE", 61)  # so that pieces end at every kind of place
    content = pack(FORMS[form].encode())
    sample = sb.TreeSample(saved(content), burn_in=0.29, thin=30)
    assert (sample.in_file, sample.burn_in, len(sample), sample.cut_short) == (100, 29, 3, False)
    for _ in range(2):
        assert [tree.crown_age for tree in sample] == list(sample.numbers) == [30, 60, 90]
    assert [sample.tree(number).crown_age for number in (100, 1)] == [100, 1]
    assert sample.tree(2).file_sha256 == sample.sha256 == hashlib.sha256(content).hexdigest()


def test_each_block_has_its_own_translate_table(saved):
    second = f"begin trees; translate 1 x, 2 y, 3 z; tree t = {newick(2)} end;"
    trees = sb.read_trees(saved(f"{nexus(1)}end;\n#NEXUS\n{second}"))
    assert [tree.labels for tree in trees] == [("a", "b;\n", "c"), ("x", "y", "z")]


def test_several_trees_in_nexml(saved):
    tree = NEXML[NEXML.index("<tree ") : NEXML.index("</trees>")]
    older = tree.replace('length="2"', 'length="4"').replace('length="3"', 'length="5"')
    trees = sb.read_trees(saved(NEXML.replace(tree, tree + older)))
    assert [tree.crown_age for tree in trees] == [3, 5]


def test_skipped_trees_are_not_parsed(saved):
    path = saved(nexus(3).replace("3:2)", "3:two)"))
    assert len(sb.read_trees(path, thin=2)) == 2
    with pytest.raises(sb.TreeError, match=r"^Tree 2: .*two"):
        sb.read_trees(path)
    with pytest.raises(sb.TreeError, match=r"more than one tree.*--tree N.*--burn-in"):
        sb.read_tree(path)
    with pytest.raises(sb.InputError, match=r"^The tree has no tip"):
        sb.read_trees(saved(nexus(1)), drop=["z"])


@pytest.mark.parametrize("lost", range(3, 42, 2))
def test_an_unfinished_last_tree_is_left_out_and_reported(lost, saved):
    trees = sb.read_trees(saved(nexus(3)[:-lost]))
    assert [tree.adjustments for tree in trees] == [
        ("The file ends inside tree 3, which was left out.",)
    ] * 2


def test_an_unclosed_comment_does_not_hide_the_later_trees(saved):
    with pytest.raises(sb.TreeError, match="never closed"):
        sb.TreeSample(saved(nexus(5).replace("3:3)", "3[:3)")))


def test_a_file_that_changes(saved):
    sample = sb.TreeSample(saved(nexus(3)))
    saved(nexus(5))
    assert len(list(sample)) == 3
    saved(nexus(2))
    with pytest.raises(sb.TreeError, match="lost trees"):
        list(sample)


@pytest.mark.parametrize(
    ("text", "burn_in", "unburnt"),
    [
        (nexus(3), 0, True),
        (nexus(3), 1, False),
        (nexus(3).replace("STATE_0", "gen.0[&B x]"), 0, True),
        (nexus(3).replace("STATE_", "rep."), 1, True),
        (nexus(3).replace("STATE_0", "STATE_10"), 0, False),
        (FORMS["trace"], 0, True),
        (FORMS["newick"], 0, False),
    ],
    ids=range(7),
)
def test_a_starting_state_is_noticed(text, burn_in, unburnt, saved):
    assert sb.TreeSample(saved(text), burn_in=burn_in).starts_unburnt is unburnt


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"burn_in": 3}, "leaves none of the file's 3"),
        ({"burn_in": 1.0}, "share below 1"),
        ({"burn_in": -1}, "share below 1"),
        ({"thin": 0}, "--thin"),
        ({}, "no tree 4"),
    ],
)
def test_bad_selections(options, message, saved):
    with pytest.raises(sb.InputError, match=message):
        sb.TreeSample(saved(nexus(3)), **options).tree(4)


def test_memory_does_not_grow_with_the_file(saved):
    path = saved(nexus(3000, "x" * 10_000))
    tracemalloc.start()
    try:
        assert sum(1 for _ in sb.TreeSample(path, thin=30)) == 100
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


def test_limits_on_size(saved, monkeypatch):
    path = saved(gzip.compress(b"(" + b" " * 5_000_000))
    monkeypatch.setattr(statements, "MOST_BYTES", 3_000_000)
    with pytest.raises(sb.TreeError, match="longer than 3 MB"):
        sb.TreeSample(path)
    monkeypatch.setattr(unpacking, "ALWAYS_UNPACKED", 2_000_000)
    with pytest.raises(sb.TreeError, match="over 100 times its size"):
        sb.TreeSample(path)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(place=st.integers(0, 999), cut=st.sampled_from([0, 1, 9, 999]), insert=st.binary(max_size=2))
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_mangled_bytes_are_read_or_refused(pack, saved, place, cut, insert):
    content = pack(nexus(4).encode())
    start = place * len(content) // 1000
    try:
        sample = sb.TreeSample(saved(content[:start] + insert + content[start + cut :]))
        assert len(list(sample)) == sample.in_file <= 4
    except sb.TreeError:
        pass
