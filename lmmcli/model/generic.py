"""A covariance with nothing special about it: what holds there holds almost everywhere."""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.rank import sweep
from lmmcli.errors import LmmError
from lmmcli.pls.covariance import Covariance
from lmmcli.pls.products import Gram


def generic_theta(covariance: Covariance, information: Array) -> Array:
    """(1, width). Its variances are about one over each factor's information (1, factors)."""
    rng, sigmas = np.random.default_rng(1), []
    for component in covariance.components:
        k = component.structure.k
        sd = np.sqrt(component.floor(information)) * rng.uniform(1, 2, k)
        shared = rng.uniform(0.4, 0.9, (k, k))
        shared /= np.linalg.norm(shared, axis=1, keepdims=True)
        sigmas.append(sd[:, :, None] * (shared @ shared.T + np.eye(k)) * sd[:, None])
    return covariance.nearest(sigmas, [np.zeros((1, len(sigma[0]))) for sigma in sigmas])


def check_separable(gram: Gram, covariance: Covariance, f: int, name: str) -> None:
    """Refuse a factor whose covariances can imitate the residual's: I must not lie in the span of the Z ∂Σ Z'."""
    (k, m), count = gram.columns.shapes[f], gram.count.sum()
    if (f, f) in gram.pairs or count > k * m:
        return
    information = np.ones((1, covariance.factors))
    tangents = covariance.tangents(generic_theta(covariance, information), information)[f][0]
    images = np.einsum("jab,bcm->jacm", tangents, gram.own[f].sum(axis=0).astype(float))
    products = images.reshape(len(images), -1) @ images.swapaxes(1, 2).reshape(len(images), -1).T
    explained = sweep(products).regress(np.einsum("jaam->j", images)[None])[1][0]
    if explained > (1 - 1e-8) * count:
        reason = f"its {m} levels have {k} effects each for {count:.0f} rows"
        if count == m:
            reason = "each level has one row"
        raise LmmError(f"The random effects of {name} cannot be told from the residual: {reason}.")
