# The Goodman-Kruskal index: the misclassification rate of the heaviest class.

from sapwood._training.splitting.criteria.class_statistics cimport ClassSummary


cdef inline double compute_goodman_kruskal_loss(ClassSummary summary) noexcept nogil:
    return summary.minority_weight
