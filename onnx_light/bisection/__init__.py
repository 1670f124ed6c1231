"""Finding the commit that made a case slower: git searches, and the regression gate judges."""
