"""`mpsim tune`: one file of pairs and a number of minutes in, the best saved model out."""
