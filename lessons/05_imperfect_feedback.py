# %% [markdown]
# # 05 · Bad, partial and late feedback
#
# **You will** find out what each strategy does with a careless teacher, few masks, a late start and a wrong λ, and
# test an explanation for a puzzling published result.
# **You need** lessons 01 and 03. **It takes** 30 minutes, one of them for training.
# The exercises add 11.
#
# These four experiments have over 400 runs. Sections marked **Live** train a few of them here. Sections marked
# **Stored** load the rest from results that `xilkit bench` made, and that come with the package. Each run has 250 steps.
#
# ## Live: a careless teacher
# A simulated teacher marks every image, in one of four ways.

# %%
import tempfile
import warnings

import pandas as pd
import torch

import xilkit as xk

task = xk.datasets.decoy_mnist()
qualities = ["correct", "incomplete", "arbitrary", "empty"]
masks = {quality: xk.obtain.oracle(task, range(6), quality=quality) for quality in qualities}
xk.plots.maps(task.train.x[:6], {name: torch.stack([each.wrong for each in masks[name].values()]) for name in masks})

# %% [markdown]
# A good strategy should gain from incomplete masks, since people paint carelessly. It should gain *nothing* from
# arbitrary or empty ones: if it does, its gain from correct masks may not be the teacher's work either.
#
# **Predict** RRR's gain over the model without feedback, called *Vanilla*, for each of the four.

# %%
with tempfile.TemporaryDirectory() as folder:  # give a folder of your own to keep the runs
    live = xk.experiments.bench("robustness", datasets=["mnist"], methods=["RRR"], seeds=1, workers=1, results=folder)
live

# %%
gain = live.runs.set_index(["method", "quality"])["gain"]["RRR"]
assert gain[["correct", "incomplete"]].min() > 15 and gain[["arbitrary", "empty"]].abs().max() < 8


# %% [markdown]
# Half a mask is as good as a whole one here. The other two move the accuracy by a few points at most, as a change of
# seed would. The paper's figures, in brackets, are for a larger network and 50 epochs, so compare patterns, not digits.
#
# ## Stored: all strategies, three seeds
# **Predict:** which strategy needs the *whole* square to be painted? Think of what each does with the rest of it.


# %%
def stored(name):
    return xk.experiments.bench(name, datasets=["mnist"], results=xk.experiments.BUNDLED, progress=False)


def means(outcome, variable):
    return outcome.table.pivot(index="method", columns=variable, values="mean")


robustness = stored("robustness")
gains = means(robustness, "quality")
assert gains.loc[["RRR", "CDEP", "Transplant"], "incomplete"].min() > 18
assert gains.loc["CE", "incomplete"] < gains.loc["CE", "correct"] - 10
assert gains.loc[["RRR-G", "RBR", "HINT"], "arbitrary"].min() > 5
robustness

# %% [markdown]
# It is CE. Its copies keep the unpainted half of the square, which still gives the label away.
#
# RRR-G, RBR and HINT gain about six points from *arbitrary* masks, though with a wide spread. For RRR-G that is as much
# as from correct ones, so here its gain proves nothing. Without this control you would have credited the teacher.
#
# ## A puzzle: a gain from nonsense
# In the paper, CDEP gains 17.8 points from arbitrary masks, nearly as much as from correct ones. Our CDEP does not.
# One difference is the penalty. With $\beta$ the masked pixels' part of a logit $z$, and $\gamma = z - \beta$ the rest:
#
# $$\text{ours: } \sum_k \lvert\beta_k\rvert \qquad
# \text{the authors' code: } \text{mean}_k\; \text{sigmoid}(\beta_k - \gamma_k)$$
#
# An arbitrary mask covers mostly black pixels, so $\beta \approx 0$. Ours is then 0. Theirs is $\text{sigmoid}(-z)$, which
# falls whenever *all* logits rise. If that explains the gain, three things should follow:
#
# 1. The sigmoid form changes the model even when the masks are empty.
# 2. It does about the same whatever the masks are.
# 3. What it does raises the test accuracy.
#
# ### Live: the first
# **Predict** the mean logit after training on empty masks, at the paper's λ of a million.

# %%
fresh, empty = xk.models.lesson_cnn(task), xk.obtain.oracle(task, quality="empty")
forms = {"ours": xk.revise.CDEP(1e6), "sigmoid": xk.revise.CDEP(1e6, sigmoid=True, relu="own")}
effects = {}
for name, form in forms.items():
    with warnings.catch_warnings(action="ignore"):  # xilkit warns that the masks are empty
        run = xk.train(fresh, task, empty, form, steps=100)
    logit, accuracy = run.model(task.train.x[:500]).mean().item(), xk.metrics.accuracy(run, task.train[:500])
    effects[name] = {"mean logit": logit, "training accuracy": accuracy}

effects = pd.DataFrame(effects).T.round(1)
assert effects["mean logit"].diff().iloc[1] > 20 and effects["training accuracy"].diff().iloc[1] < -20
effects

# %% [markdown]
# With nothing painted, the sigmoid form drives the logits up, and holds back all learning. The first holds.
#
# ### Stored: the second and third
# These are the gains from the table above, with an automatic λ.

# %%
both = gains.loc[["CDEP", "CDEP (sigmoid)"], qualities]
sigmoid = both.loc["CDEP (sigmoid)"]
assert sigmoid.max() - sigmoid.min() < 8 and sigmoid.max() < 8 and both.loc["CDEP", "correct"] > 18
both.round(1)

# %% [markdown]
# The second holds too: correct masks do no more for the sigmoid form than empty ones. The third fails here, since none
# of its gains is near 17.8.
#
# So the sigmoid explains why the masks need not matter, but on this network it does not reproduce the gain. The
# missing piece may be the network. The paper's reads the digits after one epoch and takes dozens to learn the square,
# so there, anything that holds learning back looks like a cure. `lesson_cnn` learns the square at once. That is a guess,
# and the paper's own gain from *empty* masks, only 3.5, speaks against it. This command would test it, in a few hours:
#
# ```sh
# xilkit bench robustness --preset paper --datasets mnist --methods CDEP --seeds 1
# ```
#
# ## Stored: how few masks?
# Unlike in lesson 04, every run here starts from scratch and has the same steps.
#
# **Predict** the order of the strategies at five masks.

# %%
efficiency = stored("efficiency")
by_masks = means(efficiency, "masks")
assert by_masks.loc[["RRR", "RBR", "CDEP", "Transplant"], 5].min() > 92 and by_masks.loc["CE", 5] < 82
efficiency.figure

# %% [markdown]
# Five masks are enough for RRR, RBR, CDEP and Transplant. CE needs many more, as in the paper: a network can learn five
# images with a changed square by heart. Yet RRR did poorly with ten masks in lesson 04. That was on clothes, and
# on a model that had already learned the shortcut.
#
# ## Stored: late feedback
# You usually find a shortcut only after the model has learned it. Here feedback begins on a fooled model.
#
# **Predict:** is unlearning harder than never learning?

# %%
switch = stored("switch")
late = switch.table.set_index("method")["mean"]
assert late[["RRR", "CDEP", "CE", "Transplant"]].min() > 95
assert (by_masks[10_000] - late)[["RBR", "HINT"]].min() > 5
switch.figure

# %% [markdown]
# Not for RRR, CDEP, CE and Transplant, which recover fully. RBR and HINT do worse than from the start, although
# they have had twice the steps. The paper found that for RBR too, and also for its form of CDEP.
#
# ## Stored: turning λ
# So far λ was set automatically. Here it is fixed.
#
# **Predict:** is there one λ that suits every strategy?

# %%
strength = stored("strength")
by_strength = means(strength, "strength").drop(["Vanilla", "CE"])
assert by_strength[1e6].max() < 65
assert by_strength.loc[["RRR", "Transplant"], [0.01, 100]].min(axis=None) > 92
assert by_strength.loc[["CDEP", "HINT"], 100].max() < 25
assert by_strength.loc["RRR", 0.01] > by_masks.loc["RRR", 10_000] + 1
strength.figure

# %% [markdown]
# Too large a λ ruins them all, since a model that ignores the image has no wrong reasons. But "too large" differs: RRR
# and Transplant work at both 0.01 and 100, while CDEP and HINT have collapsed at 100. Each penalty has its own units,
# which is why xilkit sets λ from the lengths of gradients. That is safe, not best: here a fixed 0.01 gives RRR two
# points more. If you tune λ, do it on the validation images.
#
# ## Your turn
# Be the careless teacher. With the brush, paint half of each square, or a patch beside it, or one digit by mistake. Then
# type a λ that is a thousand times the one above the losses, and watch them.

# %%
xk.Lab(task, file="lesson05.xilkit", show=["strength", "losses", "tools"])

# %% [markdown]
# ## What you learned
# - Test a strategy with meaningless feedback too. A gain from that is a warning.
# - A method's formula matters more than its name: two forms of CDEP behave nothing alike.
# - Strategies differ in how many masks they need, how well they unlearn, and how much λ matters.
#
# **Limits.** These are short runs of one small network, with three seeds, and a simulated teacher who errs in the same
# way on every image. `docs/benchmarks.md` has the same tables for Fashion-MNIST, and the paper's network.
