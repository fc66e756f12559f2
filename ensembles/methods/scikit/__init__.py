"""The learners that scikit-learn fits. They mostly serve as members of the other methods."""
