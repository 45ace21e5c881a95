"""The peers for clicks and installs, one model for each task. Each returns a function from a log to probabilities.

A down-sampled log is learnt as it stands, with its weights scaled to 1 within each class, and the logit is then
moved back to the true rate. A peer imports its library when it runs, so that it is charged for no other's.
"""

import contextlib
import io
import sys
import types

import numpy as np
from benchmarks.accuracy.design import Design
from benchmarks.accuracy.stopping import Peer, boost, descend


class Balance:
    def __init__(self, log, task):
        self._task = task
        self._means = np.array([log.weight[log.numbers(task) == label].mean() for label in (0, 1)])

    def weight(self, log):
        return log.weight / self._means[log.numbers(self._task).astype(int)]

    def undo(self, chance):
        positive = chance * self._means[1]
        return positive / (positive + (1 - chance) * self._means[0])


def logistic(log, run, task, strength):
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import OneHotEncoder

    design, balance = Design(log, log.spec.features), Balance(log, task)
    encoder = OneHotEncoder(categories=[np.arange(size) for size in design.sizes])

    def features(log):
        from scipy import sparse

        codes, numbers = design.for_networks(log)
        return sparse.hstack((encoder.fit_transform(codes), sparse.csr_array(numbers)), "csr")

    model = LogisticRegression(C=1 / strength, max_iter=500).fit(features(log), log.numbers(task), balance.weight(log))
    return lambda log: balance.undo(model.predict_proba(features(log))[:, 1])


def lightgbm(log, run, task, learning_rate=0.05, **settings):
    design, balance = Design(log, log.spec.features), Balance(log, task)

    def examples(log):
        return {"data": design.for_trees(log), "label": log.numbers(task), "weight": balance.weight(log)}

    fixed = {"objective": "binary", "min_data_in_leaf": 50, "lambda_l2": 5, "learning_rate": learning_rate}
    model = boost(run, design, examples, log, **fixed, **settings)
    return lambda log: balance.undo(model.predict(design.for_trees(log)))


def dcn(log, run, task, penalty, batch=512):
    """DCNv2 (Wang et al., 2021), as DeepCTR-Torch has it: the cross network with full matrices."""
    # Importing the package would otherwise ask PyPI for its latest version.
    sys.modules.setdefault("deepctr_torch.utils", types.SimpleNamespace(check_version=lambda version: None))
    import torch
    from deepctr_torch.inputs import DenseFeat, SparseFeat
    from deepctr_torch.models import DCN
    from sklearn.metrics import log_loss

    design, balance = Design(log, log.spec.features), Balance(log, task)

    def features(log):
        codes, numbers = design.for_networks(log)
        return [*codes.T.astype(np.float32), numbers]

    inputs, label = features(log), log.numbers(task).astype(np.float32)
    columns = [SparseFeat(f"c{index}", size, 8) for index, size in enumerate(design.sizes)]
    columns.append(DenseFeat("numbers", inputs[-1].shape[1]))
    penalties = {"l2_reg_linear": penalty, "l2_reg_embedding": penalty}
    model = DCN(columns, columns, 2, "matrix", (64, 64), init_std=0.01, seed=run.seed, dnn_dropout=0.1, **penalties)
    torch.nn.init.constant_(model.out.bias, np.log(label.mean() / (1 - label.mean())))
    model.compile(torch.optim.Adam(model.parameters(), 2e-3), "binary_crossentropy")
    # It takes no weights, so each row is repeated as often as its weight says, rounded at random.
    times = balance.weight(log) + np.random.default_rng(run.seed).random(len(log))
    drawn = np.arange(len(log)).repeat(times.astype(int))

    def learn(rows):
        with contextlib.redirect_stdout(io.StringIO()):
            model.fit([part[drawn[rows]] for part in inputs], label[drawn[rows]], batch, verbose=0)

    def chance(log):
        return model.predict(features(log), 8192)[:, 0]

    def loss(held=run.validation):
        return log_loss(held.numbers(task), chance(held), sample_weight=balance.weight(held), labels=[0, 1])

    descend(run, model, len(drawn), learn, loss)
    return lambda log: balance.undo(chance(log))


PEERS = {
    "logistic regression": Peer(logistic, [{"strength": strength} for strength in (1, 3, 10, 30, 100)]),
    "LightGBM": Peer(lightgbm, [{"one_hot": hot, "num_leaves": n} for hot in (True, False) for n in (4, 12, 40)]),
    "DCNv2": Peer(dcn, [{"penalty": penalty} for penalty in (0.03, 0.3, 3)]),
}
