"""Vectors that mpsim trains: word2vec, fastText, doc2vec and PARAGRAM-style."""
