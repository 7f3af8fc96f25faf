"""Kenward-Roger, Satterthwaite and CR2 from their definitions, on n × n matrices."""

import numpy as np
from scipy import linalg


def directions(blocks):
    """Z D Z' for a basis D of each block's covariances: unstructured, diagonal or homogeneous compound symmetry."""
    for block in blocks:
        k = block.z.shape[2]
        units, known = np.eye(k), np.eye(block.z.shape[1]) if block.known is None else block.known
        pairs = [(a, b) for a in range(k) for b in range(a + 1) if a == b or block.structure == "us"]
        basis = [np.outer(units[a], units[b]) + np.outer(units[b], units[a]) for a, b in pairs]
        for d in [units, np.ones((k, k))] if block.structure == "cs" else basis:
            z = block.z.reshape(len(block.z), -1)
            yield z @ np.kron(known, d) @ z.T


def kenward_roger(x, y, v, slopes, contrasts):
    """The adjusted covariance, and the scaled F with its denominator df."""
    inverse = np.linalg.inv(v)
    g = inverse @ x
    phi = np.linalg.inv(x.T @ g)
    projection = inverse - g @ phi @ g.T
    moved = np.array([projection @ slope for slope in slopes])
    w = 2 * np.linalg.inv(np.einsum("jab,lba->jl", moved, moved))
    images = np.array([slope @ g for slope in slopes])
    p = g.T @ images
    q = np.einsum("jna,lnb->jlab", images, inverse @ images) - np.einsum("jac,lcb->jlab", p @ phi, p)
    adjusted = phi + 2 * phi @ np.einsum("jl,jlab->ab", w, q) @ phi
    count, m = len(contrasts), np.linalg.solve(contrasts @ phi @ contrasts.T, contrasts @ phi @ p @ phi @ contrasts.T)
    a1, a2 = np.einsum("jl,jaa,lbb", w, m, m), np.einsum("jl,jab,lba", w, m, m)
    b, ratio = (a1 + 6 * a2) / (2 * count), ((count + 1) * a1 - (count + 4) * a2) / ((count + 2) * a2)
    c1, c2, c3 = np.array([ratio, count - ratio, count + 2 - ratio]) / (3 * count + 2 * (1 - ratio))
    mean, variance = 1 / (1 - a2 / count), 2 / count * (1 + c1 * b) / ((1 - c2 * b) ** 2 * (1 - c3 * b))
    df = 4 + (count + 2) / (count * variance / (2 * mean**2) - 1)
    distance = contrasts @ phi @ g.T @ y
    wald = distance @ np.linalg.solve(contrasts @ adjusted @ contrasts.T, distance)
    return adjusted, wald / count * df / (mean * (df - 2)), df


def _inverse_root(matrix):
    values, basis = np.linalg.eigh(matrix)
    real = values > 1e-10 * values[-1]
    return basis[:, real] / np.sqrt(values[real]) @ basis[:, real].T


def cr2(x, y, v, clusters, contrasts):
    """The robust covariance, and the HTZ test's F with its denominator df."""
    inverse = np.linalg.inv(v)
    bread = np.linalg.inv(x.T @ inverse @ x)
    maker = np.eye(len(y)) - x @ bread @ x.T @ inverse
    residual_covariance, maps = maker @ v @ maker.T, []
    for rows in (np.flatnonzero(clusters == cluster) for cluster in np.unique(clusters)):
        own = np.ix_(rows, rows)
        root = linalg.cholesky(v[own])
        adjustment = root.T @ _inverse_root(root @ residual_covariance[own] @ root.T) @ root
        maps.append(bread @ x[rows].T @ inverse[own] @ adjustment @ maker[rows])
    errors, count = np.array(maps) @ y, len(contrasts)
    covariance, images = errors.T @ errors, contrasts @ np.array(maps)
    images = _inverse_root((images @ v @ images.mT).sum(axis=0)) @ images
    p = np.einsum("isn,jtn->ijst", images @ v, images)
    wishart = count * (count + 1) / (np.einsum("ijst,ijts", p, p) + np.einsum("ijss,ijtt", p, p))
    distance = contrasts @ bread @ x.T @ inverse @ y
    wald = distance @ np.linalg.solve(contrasts @ covariance @ contrasts.T, distance)
    return covariance, wald / count * (wishart - count + 1) / wishart, wishart - count + 1


def satterthwaite(x, y, v, slopes, reml):
    """Each coefficient's df at an interior optimum, from the observed information."""
    inverse = np.linalg.inv(v)
    g = inverse @ x
    phi = np.linalg.inv(x.T @ g)
    projection = inverse - g @ phi @ g.T
    moved = np.array([(projection if reml else inverse) @ slope for slope in slopes])
    working = np.array(slopes) @ projection @ y
    covariance = np.linalg.inv(working @ projection @ working.T - np.einsum("jab,lba->jl", moved, moved) / 2)
    gradients = (phi @ g.T @ np.array(slopes) @ g @ phi).diagonal(0, 1, 2)
    return 2 * phi.diagonal() ** 2 / np.einsum("ja,jl,la->a", gradients, covariance, gradients), covariance
