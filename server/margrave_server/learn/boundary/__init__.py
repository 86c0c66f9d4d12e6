"""How far a hyperplane is from the Bayes boundary of a Parzen density."""
