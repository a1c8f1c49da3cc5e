import contextlib
import pickle
import time

import dendropy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shiftbayes import InputError, parse_tree, read_tree
from shiftbayes.model.sampling import Clade, CladeSampling
from shiftbayes.model.sampling_files import read_sampling
from shiftbayes.model.state_files import read_states
from shiftbayes.model.tip_tables import match_tips
from shiftbayes.trees.clades import common_ancestor
from shiftbayes.trees.pruning import drop_tips
from tests.examples import ROOT

TREE = parse_tree("(((A_a:1,B_b:1):1,C_c:2):1,(D_d:2,E_e:2):1);")
SAMPLING = CladeSampling([Clade(["A_a", "B_b"], 0.5, "X"), Clade(["D_d", "E_e"], 0.25, "Y")], 0.2)
CLEAN = "tip,clade,fraction\nA_a,X,0.5\nB_b,X,0.5\nC_c,,0.2\nD_d,Y,0.25\nE_e,Y,0.25\n"
BAMM = "0.2\nA_a\tX\t0.5\nB_b\tX\t0.5\nC_c\tbackbone\t0.2\nD_d\tY\t0.25\nE_e\tY\t0.25\n"
RICHNESS = "tip,clade,richness\nA_a,X,4\nB_b,X,4\nC_c,,5\nD_d,Y,8\nE_e,Y,8\n"
STATES = "species,diet\nA_a,0\nB_b,1\nC_c,?\nD_d,0&1\nE_e,1\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table"

    def save(text):
        path.write_bytes(text.encode())
        return path

    return save


def each_line(change):
    return lambda text: "\n".join(change(n, row) for n, row in enumerate(text.splitlines()))


def quoted(row, separator=","):
    return separator.join(f'"{cell}"' for cell in row.split(","))


HABITS = {
    "clean": str,
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",,", ",NA,").replace(",", "   ").replace(".", ","),
    "padding": lambda text: text.replace(",", " , "),
    "Windows": lambda text: "\ufeffsep=,\r\n" + text.replace("\n", "\r\n"),
    "old Mac": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: text.replace("\n", ",,\n\n,,\n"),
    "title": lambda text: "Species of the world,,\n# by me, in 2020\nTable 1\n" + text,
    "no header": lambda text: text.partition("\n")[2],
    "repeated": lambda text: text + text,
    "capitals": each_line(lambda n, row: row if n else row.upper()),
    "reversed": each_line(lambda n, row: ",".join(row.split(",")[::-1])),
    "notes": each_line(lambda n, row: row + (',"seen, twice"' if n else ",Notes")),
    "write.csv": each_line(lambda n, row: quoted(f"{n or ''},{row}")),
    "write.table": each_line(lambda n, row: quoted(f"{n},{row}" if n else row, " ")),
    "row names": each_line(lambda n, row: quoted(row if n else row.partition(",")[2], " ")),
}


@pytest.mark.parametrize("habit", HABITS)
def test_tables_as_people_save_them(habit, saved):
    assert read_sampling(saved(HABITS[habit](CLEAN))).on(TREE) == SAMPLING
    states = {"A_a": "0", "B_b": "1", "C_c": None, "D_d": ("0", "1"), "E_e": "1"}
    assert read_states(saved(HABITS[habit](STATES))) == states


@pytest.mark.parametrize(
    "text",
    [
        BAMM,
        "Sampling fractions of 2020\n" + BAMM,
        BAMM.replace("A_a\tX\t", "A_a  X\t"),
        BAMM.replace("0.2\n", "0.2\nspecies\tcladeName\tsamplingFraction\n", 1),
        BAMM.replace("0.5", "50%"),
        RICHNESS,
        RICHNESS.replace("tip,clade,richness", "Species,Family,Total species"),
        RICHNESS.replace("B_b,X,4", "B_b,X,"),
        CLEAN.replace("0.5", "50%"),
        CLEAN.replace("_", " "),
        CLEAN.replace("_", "\N{NO-BREAK SPACE}"),
        CLEAN.replace("A_a", "'A a'"),
        CLEAN.replace("B_b,X", "B_b, x. "),
        CLEAN.replace("C_c,,0.2", "C_c,,\n,Backbone,0.2"),
    ],
)
def test_ways_to_give_one_sampling(text, saved):
    assert pickle.loads(pickle.dumps(read_sampling(saved(text)))).on(TREE) == SAMPLING


def test_a_table_needs_no_tree(saved):
    table = read_sampling(saved(RICHNESS))
    assert (table.tips, table.backbone) == (TREE.labels, 0.2)
    assert table.clades == [("X", ("A_a", "B_b"), 0.5), ("Y", ("D_d", "E_e"), 0.25)]


@pytest.mark.parametrize(
    ("text", "backbone"),
    [
        ("a,X,0.5\nb,Y,0.5\n", 0.5),
        ("a,X,0.5\nb,Y,0.4\n", 1),
        ("a,X,0.5\nb,X,0.5\nc,,\n", 1),
        ("1\na,X,0.5\nb,Y,0.5\n", 1),
        ("a,0.5\nb,0.5\nbackbone,0.9\n", 0.9),
        ("taxon,n.taxa\na,2\nb,2\n", 1),
    ],
)
def test_the_backbone(text, backbone, saved):
    assert read_sampling(saved(text)).backbone == backbone


def test_exemplars_stand_for_their_taxa(saved):
    text = "taxon,n.taxa,exemplar\nAidae,4,A_a\nB_b,1,NA\n"
    clades = [Clade("A_a", 0.25, "Aidae"), Clade("B_b", 1, "B_b")]
    assert read_sampling(saved(text)).on(parse_tree("(A_a:1,B_b:1);")) == CladeSampling(clades)


def test_tips_that_share_a_fraction_form_the_largest_clades(saved):
    found = read_sampling(saved("A_a,0.5\nB_b,0.5\nC_c,0.5\nD_d,0.5\nE_e,0.1\n")).on(TREE)
    assert found == CladeSampling(
        [Clade(["A_a", "C_c"], 0.5), Clade("D_d", 0.5), Clade("E_e", 0.1)]
    )
    even = "".join(f"{tip},0.3\n" for tip in TREE.labels)
    assert read_sampling(saved(even)).on(TREE) == CladeSampling([], 0.3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("C_c,,0.2", "C_c,Y,0.25"), "'Y' also leads to 'A_a', 'B_b'. Split"),
        (CLEAN.replace("C_c", "C_cc"), "Did you mean 'C_c' for 'C_cc'.*--drop-unlisted"),
        (CLEAN + "F_f,,0.2\n", "not tips of the tree .1.: 'F_f'"),
        (CLEAN + "A_a,Y,0.25\n", "twice with different values: 'A_a'.*line 7"),
        (RICHNESS + "A a,X,4\n", "twice.*'A_a'"),
        (CLEAN.replace("0.5", "50"), "Line 2.*'50'.*divide them by 100"),
        (CLEAN.replace("0.25", "0"), r"Line 5.*outside \(0, 1\]"),
        (CLEAN.replace("fraction", "% sampled"), "Divide percentages"),
        (CLEAN.replace("fraction", "fraction missing"), "no column headed 'fraction'"),
        (CLEAN.replace("B_b,X,0.5", "B_b,X,0.6"), "'X' more.*0.5 on line 2 and 0.6 on line 3"),
        (CLEAN.replace(".", ","), "Line 2.*4 cells"),
        (CLEAN.replace("X,0.5", "X,"), "no fraction for 'X'"),
        (CLEAN.replace("A_a,X", 'A_a,"X'), "Line 2.*quote"),
        (CLEAN.replace(",", " "), "Line 4.*2 cells"),
        (CLEAN + ",Z,0.1\n", "'Z', which has no tip"),
        ("F_f,Y,0.25\n" + CLEAN, "Line 1.*above the header"),
        (BAMM.replace("0.2\n", "0.9\n", 1), "backbone two fractions"),
        (RICHNESS.replace("X,4", "X,1"), "richness of 1, but it has 2 tips"),
        (RICHNESS.replace("X,4", "X,4.5"), "whole number"),
        (RICHNESS.replace("Y,8", "Y,2.000"), "thousands"),
        (RICHNESS.replace("clade", "Familie"), "clades could be in 'Familie'"),
        (RICHNESS.partition("\n")[2], "richnesses or percentages"),
        ("tip,fraction,richness\na,0.5,2\n", "'fraction', 'richness'.*Keep one"),
        ("tip,genus,family,richness\na,G,F,2\n", "'genus', 'family'"),
        ("a,3,200\nb,4,300\n", "Add a header"),
        ("a,X,0.5\nb,,\nc,Y,0.2\nd,,\n", "cells were merged"),
        ("0.5\n0.5\n0.2\n", "order tips differently"),
        ('"","x"\n"1",0.5\n"2",0.5\n', "order tips differently"),
        ("\n", "empty"),
    ],
)
def test_bad_sampling_tables(text, message, saved):
    with pytest.raises(InputError, match=message):
        read_sampling(saved(text)).on(TREE)


def test_part_of_a_polytomy_is_no_clade(saved):
    tree = parse_tree("((a:1,b:1,c:1):1,d:2);", allow_polytomies=True)
    with pytest.raises(InputError, match="'X' also leads to 'c'"):
        read_sampling(saved("a,X,0.5\nb,X,0.5\nc,,1\nd,,1\n")).on(tree)


@pytest.mark.parametrize(
    ("cells", "states"),
    [
        ("0 1 1/0 {01} (01) {0,1} 0|1 1&1", ["0", "1", *[("0", "1")] * 5, "1"]),
        ("0 NA n/a - ? 0&? none", ["0", *[None] * 5, "none"]),
        ("1 1.0 1e0 10 10.0 0.50", ["1", "1", "1", "10", "10", "0.5"]),
        ("Herb herb herb. herb tree HERB&tree", [*["herb"] * 4, "tree", ("herb", "tree")]),
        ("red black/white {red,blue}", ["red", "black/white", ("blue", "red")]),
        ("leaf root leaf", ["leaf", "root", "leaf"]),
        ("010 100", ["010", "100"]),
    ],
)
def test_what_states_mean(cells, states, saved):
    text = "".join(f"t{n},{cell}\n" for n, cell in enumerate(cells.split()))
    assert list(read_states(saved(text)).values()) == states


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("animal,wings\na,0\nb (x) y,1\nc,\n", None),
        ("Tier,Nahrung,Farbe\na,x,0\nb (x) y,y,1\nc,x\n", " farbe"),
        ('"size" "wings"\n"a" 3 0\n"b (x) y" 4 1\n"c" 5 NA\n', "wings"),
        ("c,\na,0\nb (x) y,1\n", None),
        ("My own old notes on wings;\na;0,0\nb (x) y;1,0\nc;\n", None),
    ],
)
def test_finding_the_trait(text, column, saved):
    assert read_states(saved(text), column=column) == {"a": "0", "b (x) y": "1", "c": None}


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("tip,diet,wings\na,0,1\n", None, "'diet', 'wings'.*--trait"),
        ("tip,diet\na,0\n", "wings", "'diet'.*--trait"),
        ("a,0,1\nb,1,1\n", None, "no header"),
        ("a,0\na,1\n", None, "twice.*'a'"),
        ("a,A\nb,a\n", None, "'A' and 'a'"),
        ("a,+\nb,-\n", None, "absent or unknown"),
        ("a,0\nb,1\nc,01\n", None, "'01' may be"),
        ("a;0\nb;1\nc;0,1\n", None, "'0,1' may be"),
        ("a,red\nb,red/blue\n", None, "{red&blue}"),
        ("a,0\nb,#REF!\n", None, "spreadsheet error"),
        ("tip,diet\na,0\n,1\n", None, "Line 3.*no tip"),
        ("0\n1\n1\n", None, "tip"),
    ],
)
def test_bad_state_tables(text, column, message, saved):
    with pytest.raises(InputError, match=message):
        read_states(saved(text), column=column)


PIECES = [*",;\t |\n\"'#%&/{}()?-.019x\0\u00b2", "", "NA", "tip", "backbone", "exemplar", "1e999"]


@settings(max_examples=600)
@given(
    st.sampled_from([CLEAN, BAMM, RICHNESS, STATES, ""]),
    st.sampled_from(list(HABITS)),
    st.lists(st.tuples(st.integers(0, 90), st.integers(0, 30), st.sampled_from(PIECES))),
)
def test_mangled_tables_are_read_or_refused(saved, text, habit, edits):
    text = HABITS[habit](text)
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    path = saved(text)
    with contextlib.suppress(InputError):
        assert all(read_states(path))
    with contextlib.suppress(InputError):
        table = read_sampling(path)
        assert all(0 < clade.fraction <= 1 and clade.tips for clade in table.clades)
        table.on(TREE)


def test_spaces_match_underscores_unless_two_tips_differ_only_so():
    assert match_tips(TREE, ["E e", "A_a", "C c", "B b", "D_d"], "it").tolist() == [4, 0, 2, 1, 3]
    tree = parse_tree("('a b_c':1,'a_b c':1);")
    assert match_tips(tree, ["a_b c", "a b_c"], "it").tolist() == [1, 0]
    with pytest.raises(InputError, match=r"not in it \(1\): 'a b_c'"):
        match_tips(tree, ["a b c", "a_b c"], "it")


def test_the_grasses(published):
    path, tree = published("grasses_157_bamm_sampling.txt"), read_tree(published("grasses_157.tre"))
    found = read_sampling(path).on(tree)
    rows = {
        (tip, clade.name, clade.fraction)
        for clade in found.clades
        for tip in tree.clade_labels(common_ancestor(tree, clade.tips))
    }
    written = map(str.split, path.read_text().splitlines()[1:])
    assert rows == {(tip, name, float(fraction)) for tip, name, fraction in written}
    assert (len(found.clades), found.backbone) == (24, 1)


def test_the_nymphalids_without_their_outgroups(published):
    table = read_sampling(published("nymphalids_medusa_richness.csv"))
    tree = read_tree(published("nymphalids_429_beast_mcc_outgroups.nex"))
    with pytest.raises(InputError, match=r"\(31\).*--drop-unlisted"):
        table.on(tree)
    found = table.on(drop_tips(tree, sorted(set(tree.labels) - set(table.tips))))
    assert (len(found.clades), found.backbone) == (398, 1)
    assert sum(1 / clade.fraction for clade in found.clades) == pytest.approx(5821)


def test_the_canids_and_the_squamates(published):
    canids = read_sampling(published("canids_132_bamm_sampling.txt"))
    assert {clade.name: clade.fraction for clade in canids.clades} == {"Can": 0.411764, "XXX": 1}
    assert len(canids.tips) == 132
    with pytest.raises(InputError, match="no tip names"):
        read_sampling(published("squamates_6885_clads_fractions.txt"))


def test_a_clade_for_each_of_many_tips_is_quick(plants, saved):
    path = saved("taxon,n.taxa\n" + "".join(f"{t.replace('_', ' ')},2\n" for t in plants.labels))
    start = time.process_time()
    found = read_sampling(path).on(plants)
    half = drop_tips(plants, plants.labels[::2])
    assert time.process_time() - start < 5  # anything quadratic takes minutes
    assert (len(found.clades), half.labels) == (plants.tips, plants.labels[1::2])


@pytest.mark.parametrize("keep", [2, 3, 10, 29])
def test_pruning_agrees_with_dendropy(keep):
    path = ROOT / "tests" / "data" / "sim30.nwk"
    tree = read_tree(path)
    staying = np.random.default_rng(keep).choice(tree.labels, keep, replace=False).tolist()
    twin = dendropy.Tree.get(path=path, schema="newick", preserve_underscores=True)
    twin.retain_taxa_with_labels(staying)
    expected = parse_tree(twin.as_string("newick", unquoted_underscores=True))
    pruned = drop_tips(tree, sorted(set(tree.labels) - set(staying)))

    def clades(one):
        return {frozenset(one.clade_labels(node)): age for node, age in enumerate(one.ages)}

    assert clades(pruned) == pytest.approx(clades(expected), abs=1e-5)
    assert len(pruned.parents) == 2 * keep - 1
    assert pruned.file_sha256 == tree.file_sha256


def test_pruning_says_what_it_did():
    pruned = drop_tips(TREE, ["D d", "E_e", "E e"])
    assert (pruned.parents.tolist(), pruned.ages.tolist()) == ([-1, 0, 1, 1, 0], [2, 1, 0, 0, 0])
    assert pruned.adjustments == (
        "Dropped 2 of 5 tips ('D_d', 'E_e'); the crown age is now 2, not 3.",
    )
    assert drop_tips(TREE, "A_a").adjustments == ("Dropped 1 of 5 tips ('A_a').",)
    assert drop_tips(TREE, []) is TREE
    with pytest.raises(InputError, match="at least two"):
        drop_tips(TREE, TREE.labels[1:])
    with pytest.raises(InputError, match=r"no tip 'A_aa'.*'A_a'"):
        drop_tips(TREE, ["A_aa"])
