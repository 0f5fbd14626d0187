"""FedHSA (Zhu, Mitra and Heath, arXiv 2504.11645): a correction from the round's first samples."""

from hftd.methods.algorithm import Algorithm, Correction, one

FIRST_SAMPLE = Correction(probes=True)
FEDHSA = Algorithm("fedhsa", one, FIRST_SAMPLE)
