"""The three systems of Arroyo-Fernández and Meza (2017): twin RNNs, an MLP and word alignment."""
