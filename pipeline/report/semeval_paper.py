"""Figures quoted from Tables 1-4 of Arroyo-Fernández and Meza (2017), each under the variant that repeats its run."""

CITATION = "Arroyo-Fernández and Meza (2017)"

TASK, PAST_TASK = "sts2017", "sts-past"
TRACKS = ("1", "2", "3", "4a", "4b", "5", "6")  # the paper's Track 1 to Track 7
ENGLISH = "test-5"

# Table 1: Pearson's r on each track, and overall.
TWINS = {
    "twin-lstm": ("0.0471", "0.0769", "0.1527", "0.1719", "0.1446", "0.0738", "0.0800", "0.1067"),
    "twin-attention": ("0.0214", "0.1292", "0.0458", "0.0120", "0.0191", "0.2038", "0.2168", "0.0926"),
}

# Table 2: "Time steps", Maxout units and dimensions, then Pearson's r and MSE.
TWIN_SIZES = {
    "twin-50-100-200": ("50", "100", "200", "-0.2951", "1.2"),
    "twin-100-40-100": ("100", "40", "100", "-0.2848", "1.8567"),
    "twin-25-10-50": ("25", "10", "50", "-0.0103", "2.0738"),
    "twin-10-40-50": ("10", "40", "50", "-0.0123", "2.0252"),
}

# Table 3: hidden layers, then Pearson's r and "MSE (%)".
PERCEPTRONS = {
    "doc2vec-210-45": ("[210, 45]", "0.0777", "64.56%"),
    "doc2vec-260-66": ("[260, 66]", "0.0349", "64.67%"),
    "doc2vec-250-75": ("[250, 75]", "0.0140", "64.94%"),
    "doc2vec-80": ("[80]", "-0.0058", "62.95%"),
    "doc2vec-270-60": ("[270, 60]", "0.0139", "65.32%"),
}

# Table 4: each corpus's task and split, and Pearson's r on it.
ALIGNER_CORPORA = {
    "Track 5": (TASK, ENGLISH),
    "OnWN": (PAST_TASK, "test-onwn"),
    "Plagiarism": (PAST_TASK, "test-plagiarism"),
    "Headlines": (PAST_TASK, "test-headlines"),
}
ALIGNERS = {
    "aligner-20": {"Track 5": "-0.3716", "Headlines": "-0.1481"},
    "aligner-50": {"Track 5": "-0.4291"},
    "aligner-100": {"Track 5": "-0.4557", "Plagiarism": "-0.1851"},
    "aligner-200": {"Track 5": "-0.4599", "OnWN": "-0.4389"},
    "aligner-300": {"Track 5": "-0.3597"},
}
