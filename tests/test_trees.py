import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import shiftbayes as sb
from shiftbayes.trees.clades import common_ancestor
from tests.examples import RATES, SMALL

NEXUS = """#NEXUS
begin taxa; dimensions ntax=3; taxlabels a_x 'b y' A_X; end;
begin trees;
  translate 1 a_x, 2 'b y', 3 A_X;
  tree one = [&R] ((1[&rate=1.0,set={1,2}]:1,2:1)[&posterior=0.9]:2,3:3);
end;
"""
NEWICK = "((a_x:1,'b y':1):2,A_X:3);"


@pytest.mark.parametrize(
    "text",
    [
        NEWICK,
        NEWICK.rstrip(";"),
        "\ufeff" + NEWICK + "\r\n\r\n",
        "[&R] ((a_x:1, 'b y':1)95:2,\r\n A_X:3.0e0)root:0.5;",
        "((a_x:1,('b y':0.25):0.75):2,A_X:3);",
        "(((a_x:1,'b y':1):2,A_X:3):4);",
        NEXUS,
        NEXUS.replace("begin", "BEGIN").replace("tree one", "Tree * one"),
        "\ufeff\r\n" + NEXUS.replace("\n", "\r\n"),
        NEXUS.replace("\n", "\r"),
        f"#nexus\nBEGIN TREES;\n\tUTREE 1 = {NEWICK}\nEND;",
    ],
)
def test_one_tree_however_it_is_written(text, tmp_path):
    (tmp_path / "tree").write_bytes(text.encode())
    tree = sb.read_tree(tmp_path / "tree")
    assert tree.labels == ("a_x", "b y", "A_X")
    assert tree.parents.tolist() == [-1, 0, 1, 1, 0]
    assert tree.ages.tolist() == [3, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no tree"),
        ("#NEXUS\nbegin data; end;", "holds no tree"),
        (NEXUS[:52], "ends inside a block"),
        (">sequence\nACGT", "holds no tree"),
        ("((a:1,b:1):1,c:2", "not valid Newick"),
        ("((a:1,b:x):1,c:2);", "not valid Newick"),
        ("((Homo sapiens:1,b:1):1,c:2);", "single quotes"),
        ("((a,b),c);", "without a length"),
        ("((a:1,b:nan):1,c:2);", "without a length"),
        ("((a:0,b:0):0,c:0);", "no height"),
        ("((a:1,b:0.5):1,c:2);", "not ultrametric.*'b'"),
        ("((a:1,b:0.997):1,c:2);", "not ultrametric"),
        ("((a:1,a:1):1,c:2);", "Duplicate tip labels: 'a'"),
        (NEXUS.replace(",2:1)", ",1:1)"), "Duplicate tip labels: 'a_x'"),
        ("((a:1,:1):1,c:2);", "no label"),
        ("(a:1,b:1,c:1);", "--allow-polytomies"),
        ("((a:-3,b:-3):13,(c:5,d:5):5);", "Negative branches put a split 3 "),
        ("((((a:8,b:8):1,e:9):-4,f:5):5,(c:2,d:2):8);", "Negative branches put a split 4 "),
        (re.sub(r"([a-h]):", r"(\1:0,\1_2:0):", SMALL), "8 on zero or negative.*duplicate samples"),
        (NEWICK * 2, "more than one tree"),
        ("(" * 1_100_000 + "a:1", "nested more than"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(sb.TreeError, match=message):
        sb.parse_tree(text)


@pytest.mark.parametrize("form", ["{}", "#NEXUS\nbegin trees; tree t = {} end;"])
def test_numbers_as_labels(form):
    assert sb.parse_tree(form.format("((3:1,1:1):1,02:2);")).labels == ("3", "1", "02")


def test_unreadable_files(tmp_path):
    (tmp_path / "wide").write_text(NEWICK, encoding="utf-16")
    for name, message in {"wide": "not UTF-8", "absent": "Cannot read", ".": "Cannot read"}.items():
        with pytest.raises(sb.TreeError, match=message):
            sb.read_tree(tmp_path / name)


def test_rounding_is_levelled_locally_and_reported():
    tree = sb.parse_tree("((a:1.001,b:1):1,(c:0.5,d:0.5):1.5);")
    assert tree.ages.tolist() == pytest.approx([2.00025, 1.0005, 0, 0, 0.5, 0, 0], abs=1e-15)
    assert "0.001" in tree.adjustments[0]


def test_a_negative_branch_is_a_simultaneous_split():
    tree = sb.parse_tree("(((a:2.1,b:2.1):-0.1,c:2):1,d:3);")
    assert tree.split_ages().tolist() == pytest.approx([3, 2, 2])
    assert "1 on zero or negative branches" in tree.adjustments[0]


def test_many_trees(tmp_path):
    (tmp_path / "sample").write_text(f"{NEWICK}\n{SMALL}\n")
    assert [tree.tips for tree in sb.read_trees(tmp_path / "sample")] == [3, 8]
    (tmp_path / "sample").write_text(f"{NEWICK}\n(a:1,b:2);\n")
    with pytest.raises(sb.TreeError, match="Tree 2: "):
        sb.read_trees(tmp_path / "sample")


def test_a_deep_ladder():
    text = "(" * 10_000 + "t0:1" + "".join(f",t{n}:{n}):1" for n in range(1, 10_001)) + ";"
    tree = sb.parse_tree(sb.to_newick(sb.parse_tree(text)))
    assert tree.split_ages().tolist() == list(range(10_000, 0, -1))


@given(
    seed=st.integers(0, 10**6),
    label=st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]), min_size=1, max_size=8),
)
def test_writing_then_reading_gives_the_same_tree(seed, label):
    tree = sb.simulate(RATES, crown_age=6, shift_age=3, seed=seed).tree
    tree = sb.DatedTree(tree.parents, tree.ages, (f"x{label}", *tree.labels[1:]))
    again = sb.parse_tree(sb.to_newick(tree))
    assert again.labels == tree.labels
    assert np.array_equal(again.parents, tree.parents)
    assert again.ages == pytest.approx(tree.ages, abs=1e-13)


@given(
    text=st.sampled_from([SMALL, NEXUS]),
    place=st.floats(0, 1),
    cut=st.integers(0, 200),
    insert=st.text("(),:;[]'=e-0 \n", max_size=3),
)
def test_mangled_text_is_read_or_refused(text, place, cut, insert):
    start = int(place * len(text))
    try:
        tree = sb.parse_tree(text[:start] + insert + text[start + cut :])
    except sb.TreeError:
        return
    assert (tree.ages[1:] <= tree.ages[tree.parents[1:]]).all()
    assert len(set(tree.labels)) == len(tree.tip_nodes)


def test_common_ancestors():
    tree = sb.parse_tree(SMALL)
    clades = {"a": "a", "ba": "ab", "ca": "abcd", "bce": "abcde", "hg": "fgh", "ah": "abcdefgh"}
    for names, clade in clades.items():
        assert "".join(tree.clade_labels(common_ancestor(tree, names))) == clade


def test_spaces_and_underscores_match_unless_ambiguous():
    tree = sb.parse_tree("((a_b_c:1,'a b c':1):1,x_y:2);")
    assert common_ancestor(tree, ["x y"]) == 4
    assert common_ancestor(tree, ["a b c"]) == 3
    with pytest.raises(sb.InputError, match="'a_b_c', 'a b c'"):
        common_ancestor(tree, ["a_b c"])


@pytest.mark.parametrize(
    ("name", "tips", "crown_age"),
    [
        ("apes_7_mega_quoted.nwk", 7, 0.806409),
        ("plants_20_mcmctree_FigTree.tre", 20, 1.18257),
        ("sedges_172_beast_mcc.tre", 172, 89.3032),
        ("solanaceae_1075_negative.nex", 1075, 30.3267),
        ("birds_6670_zero_branches.tre", 6670, 113.25),
    ],
)
def test_published_trees(published, name, tips, crown_age):
    tree = sb.read_tree(published(name))
    assert (tree.tips, tree.crown_age) == (tips, pytest.approx(crown_age, rel=1e-3))


@pytest.mark.parametrize("name", ["pythons_33_phylogram.nex", "canids_132_fossil.tre"])
def test_published_undated_and_fossil_trees(published, name):
    with pytest.raises(sb.TreeError, match="not ultrametric"):
        sb.read_tree(published(name))


def test_writing_comments_and_other_labels():
    tree = sb.parse_tree(NEWICK)
    text = sb.to_newick(tree, comments=["[r]", "[n]", "", "[b]", "[c]"], labels=["1", "2", "3"])
    assert text == "((1:1.0,2[b]:1.0)[n]:2.0,3[c]:3.0)[r];"
