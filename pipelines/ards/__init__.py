"""The multitask ARDS study of Lam et al. (2022): its labels, inputs, network and analyses."""
