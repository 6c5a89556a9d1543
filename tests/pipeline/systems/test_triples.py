import pytest
from written_out import parsed

from mpsim.pipeline.data.corpora.spacy_model import model_folder, obtain_model
from mpsim.pipeline.data.pairs import Sentence
from mpsim.pipeline.data.tokeniser import Tokeniser
from mpsim.pipeline.systems.aligner import triples

CASES = {
    "the paper's figure 2": (
        "People/NNS/nsubj/1 are/VBP/ROOT/1 ready/JJ/acomp/1 for/IN/prep/2 change/NN/pobj/3",
        ["People | are | ready for change"],
    ),
    "two objects": (
        "She/PRP/nsubj/2 is/VBZ/aux/2 cutting/VBG/ROOT/2 bread/NN/dobj/2 with/IN/prep/2 a/DT/det/6 knife/NN/pobj/4",
        ["She | is cutting | bread", "She | is cutting with | a knife"],
    ),
    "negation and particle": (
        "He/PRP/nsubj/3 did/VBD/aux/3 not/RB/neg/3 pick/VB/ROOT/3 it/PRP/dobj/3 up/RP/prt/3 ././punct/3",
        ["He | did not pick up | it"],
    ),
    "passive": (
        "Rice/NN/nsubjpass/2 is/VBZ/auxpass/2 eaten/VBN/ROOT/2 by/IN/agent/2 birds/NNS/pobj/3",
        ["Rice | is eaten by | birds"],
    ),
    "dative": (
        "We/PRP/nsubj/1 gave/VBD/ROOT/1 him/PRP/dative/1 tea/NN/dobj/1",
        ["We | gave | him", "We | gave | tea"],
    ),
    "dative with a preposition": (
        "We/PRP/nsubj/1 gave/VBD/ROOT/1 tea/NN/dobj/1 to/IN/dative/1 him/PRP/pobj/3",
        ["We | gave | tea", "We | gave to | him"],
    ),
    "caption": (
        "A/DT/det/1 man/NN/ROOT/1 riding/VBG/acl/1 horses/NNS/dobj/2 ././punct/1",
        ["A man | riding | horses"],
    ),
    "shared subject": (
        "Cats/NNS/nsubj/1 sit/VBP/ROOT/1 and/CC/cc/1 try/VBP/conj/1 to/TO/aux/5 catch/VB/xcomp/3 mice/NNS/dobj/5",
        ["Cats | to catch | mice"],
    ),
    "relative clause": (
        "I/PRP/nsubj/1 like/VBP/ROOT/1 men/NNS/dobj/1 who/WP/nsubj/4 bake/VBP/relcl/2 cakes/NNS/dobj/4",
        ["I | like | men", "men | bake | cakes"],
    ),
    "relative clause with its own subject": (
        "Days/NNS/ROOT/0 when/WRB/advmod/3 we/PRP/nsubj/3 ate/VBD/relcl/0 fish/NN/dobj/3",
        ["we | ate | fish"],
    ),
    "no verb": ("The/DT/det/2 white/JJ/amod/2 house/NN/ROOT/2", []),
    "no object": ("people/NNS/nsubj/1 change/VBP/ROOT/1", []),
    "no subject": ("Open/VB/ROOT/0 the/DT/det/2 door/NN/dobj/0", []),
    "a preposition alone": ("Dogs/NNS/nsubj/1 run/VBP/ROOT/1 by/IN/prep/1", []),
}


def written(sentence):
    return [
        " | ".join(" ".join(sentence.words[at] for at in phrase) for phrase in triple) for triple in triples(sentence)
    ]


@pytest.mark.parametrize(("parse", "expected"), CASES.values(), ids=list(CASES))
def test_triples_of_a_parse(parse, expected):
    assert written(parsed(parse)) == expected


def test_tags_without_a_parse_give_none():
    assert triples(Sentence("Dogs chase cats", ("Dogs", "chase", "cats"), ("NNS", "VBP", "NNS"))) == []


def test_a_tree_may_be_deeper_than_the_limit_on_recursion():
    chain = " ".join(f"cats/NNS/conj/{at}" for at in range(2, 2002))
    (triple,) = triples(parsed(f"Dogs/NNS/nsubj/1 chase/VBP/ROOT/1 cats/NNS/dobj/1 {chain}"))
    assert triple.object == tuple(range(2, 2003))


def test_the_real_parser_names_its_relations_as_expected(mirror):
    texts = ["People are ready for change", "A man is slicing a carrot with a knife.", "The white house"]
    assert list(map(written, Tokeniser(model_folder(obtain_model()), parse=True)(texts))) == [
        ["People | are | ready for change"],
        ["A man | is slicing | a carrot", "A man | is slicing with | a knife"],
        [],
    ]
