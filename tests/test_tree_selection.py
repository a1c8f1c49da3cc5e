import re

import numpy as np
import pytest

import shiftbayes as sb
from tests.examples import DATA

# x and y are fossils; x is the sister of the clade of a, b and c.
FOSSILS = "((((a:1,b:1):2,c:3):2,x:1):3,((d:4,y:1):2,e:6):2):1;"


def test_fossils_are_dropped_and_the_rest_keep_their_ages():
    tree = sb.parse_tree(FOSSILS, drop_fossils=True)
    assert sb.to_newick(tree) == "(((a:1.0,b:1.0):2.0,c:3.0):5.0,(d:6.0,e:6.0):2.0);"
    assert tree.dropped == ("x", "y")
    assert "stem age of 9." in tree.adjustments[0]
    assert sb.drop_tips(tree, ["a"]).dropped == ("x", "y", "a")


@pytest.mark.parametrize(
    ("options", "stem_age"),
    [
        ({"clade": ["c", "a"]}, 5),
        ({"clade": ["c", "a"], "drop_fossils": True}, 8),
        ({"clade": ["x", "a"], "drop": "x"}, 8),
        ({"drop": ["x", "y", "d", "e"]}, None),
        ({"keep": iter(["a", "b", "c", "not in the tree"])}, None),
    ],
)
def test_selecting_living_tips_rescues_a_tree(options, stem_age):
    tree = sb.parse_tree(FOSSILS, **options)
    assert (tree.labels, tree.split_ages().tolist()) == (("a", "b", "c"), [3, 1])
    assert tree.dropped == ("x", "d", "y", "e")
    said = " ".join(tree.adjustments)
    assert "the crown age is now 3, not 8" in said
    assert re.findall(r"Its stem age was (\d+)", said) == ([str(stem_age)] if stem_age else [])


def test_limits_concern_only_what_is_kept():
    text = "((a:1,b:1):9,((c:5,d:5,e:5):-3,(f:1,f:1):1):8);"
    assert sb.parse_tree(text, clade=["a", "b"]).crown_age == 1


def test_an_extinct_clade_does_not_pass_for_living():
    text = "(((a:1,b:1):4,(c:2,d:2):3):1,((x:1,y:1):1,e:5):1);"
    with pytest.raises(sb.TreeError, match="leaves no split"):
        sb.parse_tree(text, clade=["x", "y"], drop_fossils=True)
    assert "end 3 before" in sb.parse_tree(text, clade=["x", "y"]).adjustments[-1]


def test_a_dated_tree_is_narrowed_as_its_file_would_be():
    whole = sb.read_tree(DATA / "sim1000.nwk")
    options = {"clade": whole.labels[100:400:299], "drop": whole.labels[::3]}
    read, narrowed = sb.read_tree(DATA / "sim1000.nwk", **options), sb.as_tree(whole, **options)
    assert 2 < read.tips < 700
    assert (read.labels, read.dropped) == (narrowed.labels, narrowed.dropped)
    assert read.ages == pytest.approx(narrowed.ages, abs=1e-6)
    assert sb.as_tree(whole) is whole


def test_duplicates():
    text = "(((a:1,a:1):1,a_2:2):1,(b:2,a:2):1);"
    assert sb.parse_tree(text, duplicates="number").labels == ("a", "a_3", "a_2", "b", "a_4")
    first = sb.parse_tree(text, duplicates="drop")
    assert (sb.to_newick(first), first.dropped) == ("((a:2.0,a_2:2.0):1.0,b:3.0);", ())
    assert sb.parse_tree(text, drop=["a"]).labels == ("a_2", "b")
    with pytest.raises(sb.TreeError, match="--duplicates"):
        sb.parse_tree(text, clade=["a", "a_2"], duplicates="drop")


@pytest.mark.parametrize("short", [0.0011, 0.01, 0.0349, 0.0499])
def test_the_suggested_share_levels_the_tips(short):
    text = f"((a:0.5,b:{0.5 - short}):0.5,(c:0.25,d:0.25):0.75);"
    with pytest.raises(sb.TreeError, match="'b'") as refusal:
        sb.parse_tree(text)
    share = float(re.search(r"--level-tips (\S+)", str(refusal.value))[1])
    assert share < 1.11 * short
    assert "levelled as asked" in sb.parse_tree(text, level_tips=share).adjustments[0]


@pytest.mark.parametrize("name", ["sim30.nwk", "sim1000.nwk"])
@pytest.mark.parametrize("scatter", [0.1, 0.5])
def test_an_undated_tree_has_no_fossils_to_drop(name, scatter):
    text, random = (DATA / name).read_text(), np.random.default_rng(1)

    def in_substitutions(length):
        return f":{float(length[1]) * random.lognormal(-5, scatter):.6f}"

    for _ in range(10):
        with pytest.raises(sb.TreeError, match=r"cannot be told.*date"):
            sb.parse_tree(re.sub(r":([^,);]+)", in_substitutions, text), drop_fossils=True)


def test_identical_sequences_are_no_sign_of_a_present():
    text = "(((a:0,b:0):0,(c:0,d:0):0):9,((e:1,f:2):1,((g:3,h:1):2,i:4):1):1);"
    with pytest.raises(sb.TreeError, match="looks undated"):
        sb.parse_tree(text, drop_fossils=True)


def test_a_rerooted_tree_has_no_fossils_to_drop():
    text = "(a:1,(b:1,(c:2,(d:3,((e:4,f:4):1,(g:2,h:2):3):7):1):1):0.0001);"
    with pytest.raises(sb.TreeError, match="rooted in the wrong place"):
        sb.parse_tree(text, drop_fossils=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level_tips": 0.5}, "up to 0.05"),
        ({"duplicates": "first"}, "'number' or 'drop'"),
        ({"clade": "a"}, "at least two"),
        ({"drop": [1]}, "as text"),
        ({"drop": ["z"]}, "no tip 'z'"),
        ({"keep": []}, "leaves no split"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(sb.InputError, match=message):
        sb.parse_tree(FOSSILS, **options)


def test_a_misspelt_option_is_not_ignored():
    with pytest.raises(TypeError, match="'drop_fossil'"):
        sb.parse_tree(FOSSILS, drop_fossil=True)
