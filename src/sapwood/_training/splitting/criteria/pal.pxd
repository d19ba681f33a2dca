# Pal's exponential entropy, Σ p exp(1 - p), minus 1 so that a pure node has impurity 0.

from libc.math cimport exp

from sapwood._training.splitting.criteria.class_statistics cimport ClassSummary


cdef inline double compute_pal_loss(
    const double* class_weights, Py_ssize_t n_classes, ClassSummary summary
) noexcept nogil:
    cdef double loss = 0
    cdef Py_ssize_t k
    for k in range(n_classes):
        if class_weights[k] > 0:
            loss += class_weights[k] * (exp(1 - class_weights[k] / summary.weight) - 1)
    return loss
