"""The public corpora: their files, checksums and addresses. docs/data.md has their credit and terms."""

from dataclasses import dataclass

from .fetch import RemoteFile


@dataclass(frozen=True)
class Corpus:
    """`title` and `sample_title` tell a report's reader what was used: the corpus, or its bundled stand-in."""

    title: str
    sample_title: str
    files: tuple[RemoteFile, ...]


# The organisers' own links keep dying, so these are byte-identical copies in public repositories, at fixed commits.
_GITHUB = "https://raw.githubusercontent.com"
_DATASET_STS = f"{_GITHUB}/brmson/dataset-sts/e1d3375f5b3bc24f21aa4e46f96eb379e9fc1081"
_DL4HEALTH = f"{_GITHUB}/mikepettenato/cs-598-dl4health-final-project/815fd311210148af1163ad072e1b0b00d6126bd5"
_MP_CNN_TORCH = f"{_GITHUB}/castorini/MP-CNN-Torch/68cb72f677062113f54071fc9b8c05e7b5ff6152"
_PARAPHRASE_IDENTIFICATION = f"{_GITHUB}/wasiahmad/paraphrase_identification/88b208d0d094ab945d2401d9393531be1fec0076"
_RETROFITTING = f"{_GITHUB}/mfaruqui/retrofitting/6f4653748e9f5aecf71bb35d69621e0996e68204"
_STASIS = f"{_GITHUB}/alvations/stasis/1fc82d8a9bc988b7d2ddedc8fc61b71ec2e69c4d"
_SYNWMD = f"{_GITHUB}/amao0o0/SynWMD/59042a92e862db58bd01e47914345d2f52d2a4a3"

CORPORA = {
    "sick": Corpus(
        "SICK (Marelli et al. 2014)",
        "a model-labelled sample in SICK's format, not SICK",
        (
            RemoteFile(
                "sick/SICK_test_annotated.txt",
                "sha256:2b8aa806658d6fc23c6824c83776c2d4fee7556000817b5ec0f982861413b7d0",
                (
                    f"{_MP_CNN_TORCH}/data/sick/SICK_test_annotated.txt",
                    f"{_DATASET_STS}/data/sts/sick2014/SICK_test_annotated.txt",
                ),
            ),
            RemoteFile(
                "sick/SICK_train.txt",
                "sha256:266cf8047149bd1d68138dd30439f3122bff30069740ac6705bb6197d9f1b48e",
                (
                    f"{_MP_CNN_TORCH}/data/sick/SICK_train.txt",
                    f"{_DATASET_STS}/data/sts/sick2014/SICK_train.txt",
                ),
            ),
            RemoteFile(
                "sick/SICK_trial.txt",
                "sha256:5a88cfb62f8c6bd2a3cce0f2421ba2cb8c2be5ab4a800f6f01e2c64aafb7db56",
                (
                    f"{_MP_CNN_TORCH}/data/sick/SICK_trial.txt",
                    f"{_DATASET_STS}/data/sts/sick2014/SICK_trial.txt",
                ),
            ),
        ),
    ),
    "msrvid": Corpus(
        "MSRVID of SemEval-2012 (Agirre et al. 2012)",
        "a model-labelled sample in MSRVID's format, not MSRVID",
        (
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
                    f"{_SYNWMD}/data/downstream/STS/STS12-en-test/test-gold/STS.input.MSRvid.txt",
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
        ),
    ),
    "msrp": Corpus(
        "MSRP (Dolan et al. 2004)",
        "a model-labelled sample in MSRP's format, not MSRP",
        (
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
        ),
    ),
    "ppdb": Corpus(
        "PPDB (Ganitkevitch et al. 2013)",
        "a model-labelled sample of word pairs, not PPDB",
        (
            RemoteFile(
                "ppdb/ppdb-xl.txt",
                "sha256:5f753c4569ea8adf4b5571f0baa9102d459a9c29438a84e01be78fbd6bd80656",
                (f"{_RETROFITTING}/lexicons/ppdb-xl.txt",),
            ),
        ),
    ),
}
