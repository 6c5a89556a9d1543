"""The files of the public corpora: where each is in a mirror and on the web, and its checksum."""

from collections.abc import Mapping, Sequence

from .fetch import RemoteFile

# The organisers' own links keep dying, so these are byte-identical copies in public repositories, at fixed commits.
_GITHUB = "https://raw.githubusercontent.com"
_CASTOR_DATA = f"{_GITHUB}/castorini/data/056cbbcbf997cc0b35032430110c5e5e5525700a"
_CHATBOT = f"{_GITHUB}/UBISOFT-1/Chatbot-Muneeb/0f99ef187472959573c9f8f61dfb21a03f7fe457"
_DATASET_STS = f"{_GITHUB}/brmson/dataset-sts/e1d3375f5b3bc24f21aa4e46f96eb379e9fc1081"
_DEEP_QA = f"{_GITHUB}/aseveryn/deep-qa/249a1ec14ef980a5630b1a2dccf5f587245e16e1/jacana-qa-naacl2013-data-results"
_DL4HEALTH = f"{_GITHUB}/mikepettenato/cs-598-dl4health-final-project/815fd311210148af1163ad072e1b0b00d6126bd5"
_MP_CNN_TORCH = f"{_GITHUB}/castorini/MP-CNN-Torch/68cb72f677062113f54071fc9b8c05e7b5ff6152"
_PARAPHRASE_IDENTIFICATION = f"{_GITHUB}/wasiahmad/paraphrase_identification/88b208d0d094ab945d2401d9393531be1fec0076"
_RETROFITTING = f"{_GITHUB}/mfaruqui/retrofitting/6f4653748e9f5aecf71bb35d69621e0996e68204"
_STASIS = f"{_GITHUB}/alvations/stasis/1fc82d8a9bc988b7d2ddedc8fc61b71ec2e69c4d"
_STS_EVAL = f"{_GITHUB}/eduardofv/sts_eval/b4cd273eb2c6cc0de34ebeffebd12ebf155ecff6"
_SYNWMD = f"{_GITHUB}/amao0o0/SynWMD/59042a92e862db58bd01e47914345d2f52d2a4a3/data/downstream/STS"
_WIKIQA_KERAS = f"{_GITHUB}/JasonRui/WikiQA-LSTM-Keras/0d6a84041d906458d48e4504a264d1c19d11a054"


def _hosted(folder: str, hosts: Sequence[str], digests: Mapping[str, str]) -> tuple[RemoteFile, ...]:
    """Files of a mirror's `folder` that have the same names at each of the `hosts`."""
    return tuple(
        RemoteFile(f"{folder}/{name}", f"sha256:{digest}", tuple(f"{host}/{name}" for host in hosts))
        for name, digest in digests.items()
    )


SICK = _hosted(
    "sick",
    [f"{_MP_CNN_TORCH}/data/sick", f"{_DATASET_STS}/data/sts/sick2014"],
    {
        "SICK_test_annotated.txt": "2b8aa806658d6fc23c6824c83776c2d4fee7556000817b5ec0f982861413b7d0",
        "SICK_train.txt": "266cf8047149bd1d68138dd30439f3122bff30069740ac6705bb6197d9f1b48e",
        "SICK_trial.txt": "5a88cfb62f8c6bd2a3cce0f2421ba2cb8c2be5ab4a800f6f01e2c64aafb7db56",
    },
)
MSRVID = (
    RemoteFile(
        "sts2012/test/STS.gs.MSRvid.txt",
        "sha256:9c6096c6bcfb0144c8bbddb00900ca9198c88498630cd0c8f08d18365f1d7150",
        (
            f"{_MP_CNN_TORCH}/data/msrvid/dev/sim.txt",
            f"{_STASIS}/STS-data/STS2012-gold/STS.gs.MSRvid.txt",
        ),
    ),
    RemoteFile(
        "sts2012/test/STS.input.MSRvid.txt",
        "sha256:476d14034a241f71b832e4ae557dd6cdbe265b57c915570a2583f93b4456948d",
        (
            f"{_STASIS}/STS-data/STS2012-gold/STS.input.MSRvid.txt",
            f"{_SYNWMD}/STS12-en-test/test-gold/STS.input.MSRvid.txt",
        ),
    ),
    RemoteFile(
        "sts2012/train/STS.gs.MSRvid.txt",
        "sha256:00d4118c99db24ec70d84c61aefdd0b7c91a7961ddab0cecdbde3d48d6a750a6",
        (
            f"{_MP_CNN_TORCH}/data/msrvid/train/sim.txt",
            f"{_STASIS}/STS-data/STS2012-train/STS.gs.MSRvid.txt",
        ),
    ),
    RemoteFile(
        "sts2012/train/STS.input.MSRvid.txt",
        "sha256:06e8689cf0eba38a45475021bd50be3d06c543304533eeac526f9b58ce91fc29",
        (f"{_STASIS}/STS-data/STS2012-train/STS.input.MSRvid.txt",),
    ),
)
MSRP = (
    RemoteFile(
        "msrp/msr_paraphrase_test.txt",
        "sha256:0360d0d3427a0ae14882e2b3a799df0fab6cb5203d5e8ee481949283da62acb6",
        (
            f"{_PARAPHRASE_IDENTIFICATION}/dataset/msr-paraphrase-corpus/msr_paraphrase_test.txt",
            f"{_DL4HEALTH}/data/msr_paraphrase_test.txt",
        ),
    ),
    RemoteFile(
        "msrp/msr_paraphrase_train.txt",
        "sha256:61a88818ec384d8465297dda1883b469f1b22d442ab90183d13e06233b180591",
        (
            f"{_PARAPHRASE_IDENTIFICATION}/dataset/msr-paraphrase-corpus/msr_paraphrase_train.txt",
            f"{_DL4HEALTH}/data/msr_paraphrase_train_org.txt",
        ),
    ),
)
PPDB = _hosted(
    "ppdb",
    [f"{_RETROFITTING}/lexicons"],
    {
        "ppdb-xl.txt": "5f753c4569ea8adf4b5571f0baa9102d459a9c29438a84e01be78fbd6bd80656",
    },
)
STS_BENCHMARK = _hosted(
    "stsb",
    [f"{_STS_EVAL}/data/stsbenchmark", f"{_SYNWMD}/STSBenchmark/stsbenchmark"],
    {
        "sts-dev.csv": "5d7e944d8b02734b07bfdb5df67db3420c64bed153fcaa1ba47ad03480cf4234",
        "sts-test.csv": "affe45928a66ee5a708531233c95b7dacbbdc57f974f002a3d32ea0180cf816a",
        "sts-train.csv": "0f71910b59aa1ad973c5897f0791f3b0965a92b8f82b1a95f3eea9f4162fda82",
    },
)

_STS_2012_TRAIN = _hosted(
    "sts2012/train",
    [f"{_STASIS}/STS-data/STS2012-train"],
    {
        "STS.gs.MSRpar.txt": "8c21613b5416fb45f19434028eb35015165357d0d0d8518c755e44af206f6892",
        "STS.gs.SMTeuroparl.txt": "b679e8b839a7d7e13ac36d66b06debd6a3abdc4fb4261db7b0958b758db935e8",
        "STS.input.MSRpar.txt": "53b13f0ff68162a4f49051835b4e6ef91111f8dd3e8ffcae5eafd8db70384f90",
        "STS.input.SMTeuroparl.txt": "d4751dc01a1e2f3f2044bc3e84a5f669cf0665411c5966e65f9d8bbd499ad41b",
    },
)
_STS_2012_TEST = _hosted(
    "sts2012/test",
    [f"{_STASIS}/STS-data/STS2012-gold", f"{_SYNWMD}/STS12-en-test/test-gold"],
    {
        "STS.gs.MSRpar.txt": "5526be59228bc34ccb3cb6f1f56c0d7278d3419b8886713ae016fd92b151f19c",
        "STS.gs.SMTeuroparl.txt": "708530c4d006d06881f3289fce35d624d7efe562dcf0fe5f8aa0eec3a135f6d4",
        "STS.gs.surprise.OnWN.txt": "088d8ca22c0aa406e4a5d2e6e308a4f38b482b8e736c2445a38ffb6e4c4fb4fd",
        "STS.gs.surprise.SMTnews.txt": "aa6dfc868db333c43dc59be14d46fa6587c7ebddc0d497e717f647bf35121cf1",
        "STS.input.MSRpar.txt": "76bf7089f9e7c05732163a227b3ce679512554513eb783f2548b07d659bd733d",
        "STS.input.SMTeuroparl.txt": "dd31dbb6e7eef8a0d00347fe012f7cf372943167e30f60f6fb3b10219a41941f",
        "STS.input.surprise.OnWN.txt": "07ec7b91348aece0873b41f7fc4e76e9fddf05bdb82c048c98d92f5db0bec07d",
        "STS.input.surprise.SMTnews.txt": "2788a98ef33c3b7b704ef4891fe863cfcf061338e8aa41cb737d0f137f3ba03c",
    },
)
_STS_2013 = _hosted(
    "sts2013",
    [f"{_STASIS}/STS-data/STS2013-gold", f"{_SYNWMD}/STS13-en-test/test-gs"],
    {
        "STS.gs.FNWN.txt": "8ca95b7228119578e2007839cf7969f22c4f1fd41fd610c4b7f9683072d98066",
        "STS.gs.OnWN.txt": "0cd497aaddb00a2fb6db25f77bccfc09e8aa012e11549b81b434bab1a27ad954",
        "STS.gs.headlines.txt": "f49f64089011436dd296ef384c07160219406feef7dc4b9fa2af52a519f32bc6",
        "STS.input.FNWN.txt": "b48fc64cd85703ac6431f8ea6722f325fe9620fd4f33b3d5c24dd89c553e74bc",
        "STS.input.OnWN.txt": "127c66889627f26dc11864dc9be4ba1e4895ed60125985c755429ad588e4b9c8",
        "STS.input.headlines.txt": "885e6149fff28a79591ba464c13626d03593b822c88c7c04b6564354d31c7561",
    },
)
_STS_2015 = _hosted(
    "sts2015",
    [f"{_STASIS}/STS-data/STS2015-gold", f"{_SYNWMD}/STS15-en-test/test_evaluation_task2a"],
    {
        "STS.gs.answers-forums.txt": "1644301a7540e5484da285002e9269062852efb2272be614cad99c9530f6a102",
        "STS.gs.answers-students.txt": "028db213140f8c7aef7497c4ae38b6380938f20359852231669c83dce11c3701",
        "STS.gs.belief.txt": "5736192faaccbdbecd0ef6b73ec04b24115cd2e48d55dc3b1b170da3d2a81c75",
        "STS.gs.headlines.txt": "e8e432f769c8a94ddb62ae3343890ac24a9dd78a116d56c707313bc59413dd56",
        "STS.gs.images.txt": "ed8878209098c77ca7f02ac413d3fd698f92ad3425999555e50fda89fc46012a",
        "STS.input.answers-forums.txt": "fe8e460a74e8e38704ac4e6ddcedec89fd6e51cd0467d6f4301b444b259688e1",
        "STS.input.answers-students.txt": "16eedf46fb3b29822b275a0ddcff8e873a6eb4bafba244a17c4049ffc318d62a",
        "STS.input.belief.txt": "6e924a19fb1abbce01a8666f07766250b46a96c89272de8e5b01d0905bc61b79",
        "STS.input.headlines.txt": "779c195c54b72282bd3c8ca1dbb09a4155a39b2acd13d5cf819d8555d717cf6a",
        "STS.input.images.txt": "6f332542a75bcd18ea1442fc129306f746cd7ade7010ea274e763bfca576cc47",
    },
)
_STS_2016_INPUT = _hosted(
    "sts2016",
    [f"{_STASIS}/sts2016-english-v1.1", f"{_SYNWMD}/STS16-en-test/sts2016-english-with-gs-v1.0"],
    {
        "STS2016.input.answer-answer.txt": "7daf2cd87751a0f8b754fe705bdb280c31591d9febf5b6fce9dcb10d3b8a72a7",
        "STS2016.input.headlines.txt": "ec8ee1124e71f4cc18c861f542fa8f32c86fef0703de31b0f7a02e22e935d992",
        "STS2016.input.plagiarism.txt": "6760cb210f4423262fd8962674e6668409690ce888bb1617659c6886cf004019",
        "STS2016.input.postediting.txt": "a8a66185877785307803c99a0899d65aefb062c4bf7689560b95d37bb0c05474",
        "STS2016.input.question-question.txt": "b7f95dead3d8c59fbaacbb135643c6ebd322682db6502fdb24d4ce83c9bf016d",
    },
)
_STS_2016_GOLD = _hosted(
    "sts2016",
    [f"{_SYNWMD}/STS16-en-test/sts2016-english-with-gs-v1.0"],
    {
        "STS2016.gs.answer-answer.txt": "332efd741b0cb247d20dd2a6cec854360c921c7e6b395f328f562d8d26057214",
        "STS2016.gs.headlines.txt": "01e33a95996201a6e81e3cce9eda0f15048b77613ea64dce2929bb35479f7d85",
        "STS2016.gs.plagiarism.txt": "29984944a91aaff484f2b2e5d4d434fc8a6f5ef6f578a880cccd2786f5142fdc",
        "STS2016.gs.postediting.txt": "81947ed9dbe7f85b7bd249df68ed5c7b2f16f06390ad568eb5554b1e26bc5577",
        "STS2016.gs.question-question.txt": "cf9ebf9d140191f73620cda0560947ad9283c910735d0d541b8a401a5e64afb0",
    },
)
STS_POOL = (*MSRVID, *_STS_2012_TRAIN, *_STS_2012_TEST, *_STS_2013, *_STS_2015, *_STS_2016_INPUT, *_STS_2016_GOLD)

STS_2017_INPUT, STS_2017_GOLD = _hosted(
    "sts2017",
    [f"{_STS_EVAL}/data/sources"],
    {
        "Sts2017.eval.v1.1.zip": "29abfa07b4614c2b17ddd615f74aa484ef76f892ffea07351731287fe7788ffd",
        "Sts2017.gs.zip": "80d7636119de238e6d3fdf252284fbabf0c041fa38f45913fedd67bfdc53a2f8",
    },
)
STS_2017_TRANSLATIONS = _hosted(
    "sts2017/english",
    [f"{_STASIS}/STS-data/STS2017-test-translated"],
    {
        "STS2017.track1.ar-ar": "01b2d9f7e01e642a4b37d977f0c255c4ce498b58f55a5483f53bc4dfd6273cfa",
        "STS2017.track2.ar-en": "6693177b58f1986edbf365198da57d603cc1c504ec9d56d1e9fe48a69ebffbc5",
        "STS2017.track3.es-es": "855acf20a5a69845730f23f0c339d9131df6a10ad16edf0ab486a6e3529d1a79",
        "STS2017.track4a.es-en": "4277ce5d4974cab772123d79ae41decafd12e0d860c1ac906afe2bc39fc44ce0",
        "STS2017.track4b.es-en": "02209f5cf9a4941c5a0af56f8a1d3d2a28d5fc77394ed67f67cee3b6492dc97c",
        "STS2017.track6.tr-en": "bd56c98b66bf285fcb78c4fcc6ec911162c2de4e99f5961e33e58387534b1067",
    },
)

TRECQA = {
    split: RemoteFile(
        f"trecqa/{split.upper()}.xml",
        f"sha256:{digest}",
        (f"{_CASTOR_DATA}/TrecQA/data/{split.upper()}.xml", f"{_DEEP_QA}/{split}.xml"),
    )
    for split, digest in {
        "train": "8c36007a23b754807344f08b52bc1baeaa6fa5dc85b8ad49f340cc8acc438b66",
        "dev": "87f6ed5818fcb885dc8e8206c83cce658d7187118d1e093d841629a08d9291bc",
        "test": "fb96ee795015c98299fe78f1e697eb9e74789b1db6b1bbc0203416dedc0c467f",
    }.items()
}
WIKIQA = {
    split: _hosted(
        "wikiqa",
        [f"{_WIKIQA_KERAS}/WikiQACorpus", f"{_CHATBOT}/WikiQACorpus"],
        {f"WikiQA-{split}.txt": pairs, f"WikiQA-{split}.ref": questions},
    )
    for split, (pairs, questions) in {
        "train": (
            "942d65db8ca780cf38905d403f17606274329a4f3c2037973ce6b3fabb0e61b2",
            "aed4d2e086c1b8736b30c6914934a81bff997f2259f1c80a70f41d1575ecde7d",
        ),
        "dev": (
            "ef7b38990d479fbfae5a1cd4a01b75a7f0cc5c277d15c9cddb888c6f0197d543",
            "ea76242babd382499c6a1490f2a799c7a7420f6d9828c3b488e19c82db36f01e",
        ),
        "test": (
            "957a23816df4c13056e0069fc30afbc6b56f676ba025b6c9c027fb71379e84e8",
            "a91e7aa065c350d9935a98de880c8a53825747c553a416b28ad3e1ba5a677d42",
        ),
    }.items()
}
