import gzip
import re

import dendropy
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
NEXML = """<?xml version="1.0" encoding="UTF-8"?>
<nex:nexml xmlns:nex="http://www.nexml.org/2009" version="0.9">
<otus id="o"><otu id="a" label="a_x"/><otu id="b" label="b y"/><otu id="c" label="A_X"/></otus>
<trees otus="o"><tree id="t"><node id="1" otu="a"/><node id="2" otu="b"/><node id="3" otu="c"/>
<node id="4" label="95"/><node id="5" root="true"/><rootedge target="5" length="0.5"/>
<edge source="5" target="4" length="2"/><edge source="4" target="1" length="1"/>
<edge source="4" target="2" length="1"/><edge source="5" target="3" length="3"/>
</tree></trees></nex:nexml>
"""
TRACE = f"Iteration\tPosterior\tpsi\n0\t-8.5\t{NEWICK[:-1]}[&index=5]:0.0;\n"
MRBAYES = """#NEXUS
[ID: 123]
begin trees;
   translate 1 a_x, 2 'b y', 3 A_X;
   tree gen.500[&B Igr{all}] = [&R] [&clockrate=2.500000e-01] ((1:2.500000e-01[&B Igr{all} 0.3],
   2:2.500000e-01):5.000000e-01,3:7.500000e-01);
end;
"""
OTHER_BLOCKS = """[it's; a [nested; ] comment
tree not = (x:1,y:1);
]
begin data; format symbols="0;1" gap=-; matrix 'tree; x' 0{01} d'Orbigny 11; end;
begin paup; tree 1; end;
begin trees"""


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
        NEXUS.removesuffix("end;\n"),
        NEXUS.removesuffix(";\nend;\n"),
        NEXUS.replace("begin trees", OTHER_BLOCKS) + "begin figtree; set a=#-1; end; [x; y]",
        NEXUS.replace("'b y'", '"b y"').replace("tree one", "tree 'one = (1)' [&lnP=-1.5]"),
        NEXUS.replace("translate 1 a_x, 2 'b y', 3 A_X;", ""),
        NEXUS.replace("1 a_x,", "7 a_x,").replace("3 A_X;", "3 A_X,\n;").replace("((1", "((7"),
        NEXUS.replace("2:1", '2[&date="1;",CI={1,2},note=it\'s]:[&r=1]1[&length=9]'),
        "3 1\n" + NEWICK,
        "[&U] " + NEWICK + ";;\n[the end]",
        NEWICK[:-1] + ":NaN;",
        NEXML,
        TRACE,
        MRBAYES,
    ],
    ids=lambda text: str(len(text)),
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_one_tree_however_it_is_written(text, pack, tmp_path):
    (tmp_path / "tree").write_bytes(pack(text.encode()))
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
        ("(" + "a:1," * 1_000_000, "more than 1,000,000 tips"),
        ("((a:1:95,b:1):1,c:2);", "several lengths"),
        ("((a:1,b:1):1,c:2)\n(a:1,b:1);", "semicolon"),
        ("((a:1,b):1,c:2);", "without a length .1, the first leading to 'b'"),
        ("((a:1,b:1]):1,c:2);", r"the \] after .* has no partner"),
        (f"((a:1,'b:1):1,c:2);\n{SMALL}", "never closed"),
        (NEXUS.replace("3:3", "4:3"), "tip 4 is not in the file's translate table"),
        (NEXUS.replace("2 'b y'", "2 b y"), "translate table .*'2 b y'"),
        (NEXUS + f"tree late = {NEWICK}", "outside any TREES block"),
        (TRACE.replace(";", f";\t{NEWICK}"), "one column of trees"),
        (MRBAYES.replace("=2.500000e-01", "=0"), "clock rate is '0'"),
        (re.sub(r"(:\d\.\d+)e-01", r"\1", MRBAYES), "may be in time already"),
        (NEXML.replace(' length="3"', ""), "without a length"),
        (NEXML.replace('source="5" target="4"', 'source="1" target="4"'), "into one tree"),
        (NEXML.replace('otu="c"', 'otu="d"'), "lacks 'd'"),
        (NEXML.replace("<nex:", '<!DOCTYPE x [<!ENTITY e "e">]><nex:'), "DOCTYPE"),
        (NEXML.replace("<otus", "<m>" * 2000), "nested more than"),
        ("<phyloxml/>", "'phyloxml'.*not NeXML"),
        ("(((a:1,b:1):1,c:1):1,(d:1,e:1):1);", "undated.*same length"),
        ("((a:1,b:1):1,(c:1,d:1.5):1);", "1 of 4 .'d'. reach up to 0.5 beyond"),
        ("(a:1,b:1,(c:3,(d:2,e:2):1):4);", "unrooted.*midpoint"),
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
    label=st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=8)
    | st.text("(),:;[]'\"=_ \r\n\f1", min_size=1, max_size=4),
    form=st.sampled_from(["{}", "{}\n", "#NEXUS\nbegin trees;\ntree t = {}\nend;"]),
)
def test_writing_then_reading_gives_the_same_tree(seed, label, form):
    tree = sb.simulate(RATES, crown_age=6, shift_age=3, seed=seed).tree
    tree = sb.DatedTree(tree.parents, tree.ages, (label, *(label + x for x in tree.labels[1:])))
    again = sb.parse_tree(form.format(sb.to_newick(tree)))
    assert again.labels == tree.labels
    assert np.array_equal(again.parents, tree.parents)
    assert again.ages == pytest.approx(tree.ages, abs=1e-13)


@pytest.mark.parametrize("text", [SMALL, NEXUS, NEXML, TRACE, MRBAYES], ids=range(5))
@given(
    edits=st.lists(
        st.tuples(
            st.integers(0, 999),
            st.sampled_from([0, 1, 2, 5, 40, 400]),
            st.text("(),:;[]'\"=e-019 \t\n<>/é\0", max_size=3),
        ),
        min_size=1,
        max_size=3,
    ),
    options=st.sampled_from([{}, {"drop_fossils": True}, {"duplicates": "drop"}]),
)
def test_mangled_text_is_read_or_refused(text, edits, options):
    for place, cut, insert in edits:
        start = place * len(text) // 1000
        text = text[:start] + insert + text[start + cut :]
    try:
        tree = sb.parse_tree(text, **options)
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


REFUSED = {
    "bears_15_revbayes_fbd.tre": "has fossil tips. 7 of 15 .*Zaragocyon.*--drop-fossils",
    "canids_132_fossil.tre": "has fossil tips. 122 of 132 .*--drop-fossils",
    "pythons_33_phylogram.nex": "looks undated and is marked as unrooted",
    "sedges_171_beast_mcc_offtips.tre": "110 of 171 .*offset.*--level-tips 0.0074 ",
    "mammals_4510_polytomies.nwk": "Tree 1: .*in polytomies.*Crocidura.*--allow-polytomies",
}


def test_every_published_tree(published):
    rows = [line.split("\t") for line in published("INDEX.tsv").read_text().splitlines()[1:]]
    trees = {row[0]: row[6:8] for row in rows if row[6] != "NA"}
    assert REFUSED.keys() < trees.keys()
    for name, (tips, age) in trees.items():
        if name in REFUSED:
            with pytest.raises(sb.TreeError, match=REFUSED[name]):
                sb.read_trees(published(name))
        else:
            tree = sb.read_trees(published(name))[0]
            assert (tree.tips, tree.crown_age) == (int(tips), pytest.approx(float(age), rel=1e-3))


def test_the_named_options_settle_the_published_trees(published):
    bears, canids, pythons, sedges, mammals = map(published, REFUSED)
    living = sb.read_tree(bears, drop_fossils=True)
    assert living.tips == 8
    assert "Ursus_spelaeus" in living.dropped
    assert re.search(
        "kept as living: 'Canis_dirus'", str(sb.read_tree(canids, drop_fossils=True).adjustments)
    )
    assert sb.read_tree(sedges, level_tips=0.0074).tips == 171
    assert sb.TreeSample(mammals, allow_polytomies=True).tree(2).tips == 4510
    with pytest.raises(sb.TreeError, match="looks undated"):
        sb.read_tree(pythons, drop_fossils=True)


def test_what_may_change_the_meaning_is_reported():
    assert "divided by MrBayes' clock rate, 0.25" in sb.parse_tree(MRBAYES).adjustments[0]
    uncalibrated = sb.parse_tree(re.sub(r"\[&clockrate.*?\]", "", MRBAYES))
    assert uncalibrated.crown_age == 0.75
    assert "substitution per site" in uncalibrated.adjustments[0]
    assert "marked as unrooted" in sb.parse_tree("[&U]" + NEWICK).adjustments[0]
    assert "stem age of 3.5" in sb.parse_tree(NEXML).adjustments[0]


def test_labels_need_no_quotes_for_an_apostrophe_or_an_accent():
    assert sb.parse_tree("(d'Orbigny:1,Müller's:1);\n").labels == ("d'Orbigny", "Müller's")
    declared = NEXML.replace("UTF-8", "ISO-8859-1").replace("a_x", "é")
    assert sb.parse_tree(declared).labels[0] == "é"


def test_a_dendropy_tree():
    given = dendropy.Tree.get(data=SMALL, schema="newick")
    assert sb.as_tree(given).content_sha256 == sb.parse_tree(SMALL).content_sha256
    assert sb.read_tree(given, clade=["a", "c"]).labels == tuple("abcd")
    with pytest.raises(sb.TreeError, match="clock rate"):
        sb.as_tree(dendropy.Tree.get(data=MRBAYES.replace("A_X", "c"), schema="nexus"))


def test_branching_times_give_the_likelihood_of_their_tree():
    tree = sb.parse_tree(SMALL)
    times = sb.as_tree(list(tree.split_ages()[::-1]))
    rates = {"lambda_M": 0.3, "mu_M": 0.1}
    assert sb.Model(times).log_likelihood(rates) == pytest.approx(
        sb.Model(tree).log_likelihood(rates), rel=1e-13
    )
    assert sb.parse_tree(sb.to_newick(times)).split_ages() == pytest.approx(tree.split_ages())
    with pytest.raises(sb.InputError, match="no tips or clades"):
        common_ancestor(times, times.labels[:2])


@pytest.mark.parametrize(
    "times", [[], [3, 0], [-3, -1], [3, np.nan], [[3, 1]], [[3], 1], "3", None]
)
def test_bad_branching_times(times):
    with pytest.raises(sb.TreeError, match=r"ranching times"):
        sb.as_tree(times)


def test_writing_comments_and_other_labels():
    tree = sb.parse_tree(NEWICK)
    text = sb.to_newick(tree, comments=["[r]", "[n]", "", "[b]", "[c]"], labels=["1", "2", "3"])
    assert text == "((1:1.0,2[b]:1.0)[n]:2.0,3[c]:3.0)[r];"
