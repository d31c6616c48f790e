"""The published tools that do some of the jobs. Each is imported only when it is raced."""

import numpy as np


def forced_alignment(table, transcript):
    """The symbol of each row, from torchaudio."""
    import torch
    from torchaudio.functional import forced_align

    torch.set_num_threads(1)
    return forced_align(torch.from_numpy(table)[None], torch.from_numpy(transcript)[None])[0][0].numpy()


def dense_path(start, transmat, likelihoods):
    """The best path, from the decoder of librosa's pitch tracker."""
    from librosa.sequence import viterbi

    return viterbi(likelihoods, transmat, p_init=start).astype(int)


def copying_posteriors(panel, query, jump, error):
    """The log-likelihood and the posteriors, from lshmm, whose logarithms have the base 10."""
    import lshmm

    options = {"prob_recombination": jump, "prob_mutation": error, "scale_mutation_rate": False}
    filtered, scales, score = lshmm.forwards(panel, query[None], 1, **options)
    return score * np.log(10), filtered * lshmm.backwards(panel, query[None], 1, scales, **options)


def copying_viterbi(panel, query, jump, error):
    """The best path and its score, from lshmm."""
    import lshmm

    path, score = lshmm.viterbi(panel, query[None], 1, jump, prob_mutation=error, scale_mutation_rate=False)
    return score * np.log(10), path
