# %% [markdown]
# # 03 · Six ways to revise a model
#
# **You will** write RRR, compare the six published strategies, and mix new ones.
# **You need** lessons 01 and 02. **It takes** 30 minutes, two of them for training.
# The exercises add 13.
#
# In this lesson a simulated teacher gives two masks for every image: $M$, what to ignore, and $R$, where to look.

# %%
import torch.nn.functional as F

import xilkit as xk

task = xk.datasets.decoy_mnist()
feedback = xk.obtain.oracle(task)
some = task.train[:6]
xk.plots.maps(some.x, {"M: ignore this": some.shortcut, "R: look here": some.object})


# %% [markdown]
# ## Write RRR
# *Right for the Right Reasons* (Ross et al., 2017) adds one term to the loss. The input gradient $g$ should be zero
# under the mask:
#
# $$L = \text{cross-entropy} + \lambda \sum_{\text{pixels}} (M g)^2$$
#
# $g$ is already a gradient, so training needs the gradient of a gradient.
#
# **Predict:** what would a model learn from this term if $g$ were computed in the ordinary way?

# %% exercise="03.1"

# %% [markdown]
# Without `create_graph=True`, $g$ would be a constant, the penalty would reach no weight, and nothing would warn you.
#
# ## The whole method
# `xk.revise.RRR()` is that formula: called on a batch, it gives the mean penalty $P$. All that remains is an ordinary
# training loop with $\lambda P$ added to the loss. This is the library's own, from `xilkit/training/plain.py`.

# %%
import inspect

print(inspect.getsource(xk.training.train_plainly))

# %% [markdown]
# **Predict:** without the penalty this network stays below 80% on the test images. How far will it get with it?

# %%
fresh = xk.models.lesson_cnn(task)
model = xk.training.train_plainly(fresh, task, feedback, xk.revise.RRR(), strength=0.01, steps=150)
reached = xk.metrics.accuracy(model, task.test)
print(f"{reached:.1f}%")
assert reached > 90

# %% [markdown]
# One term in the loss repairs it. But λ had to be found by trial. `xk.train` is the same loop, made
# fast, and it sets λ during training, so that the penalty's gradient stays in a fixed ratio to the cross-entropy's.
#
# ## The typology
# Friedrich et al. noticed that the published methods differ in only a few places. This table is read from the
# strategies' own attributes.

# %%
xk.revise.typology()

# %% [markdown]
# | | Adds | In words |
# |---|---|---|
# | RRR | $\sum (M g)^2$ | No input gradient under the mask |
# | RRR-G | $\sum (M \hat C)^2$ | No GradCAM under the mask; $\hat C$ is scaled to [0, 1] |
# | RBR | $\sum (M h g)^2$ | Right for better reasons: as RRR, weighted by $h$: how much a pixel pulls on the weights |
# | CDEP | $\sum_k \lvert \beta_k \rvert$ | Contextual decomposition explanation penalisation: the masked pixels' part $\beta$ of each logit should be 0 |
# | HINT | $\sum (\hat C - R)^2$ | Human importance-aware network tuning, a reward: GradCAM should look like the digit |
# | CE | No loss | Counterexamples (not cross-entropy): copies with the masked pixels changed and the label kept |
#
# **Predict:** which two will do worst? Lesson 02 has a clue. Each gets 300 steps from scratch.

# %%
runs = {"no feedback": xk.train(fresh, task, steps=300)}
for strategy in (
    xk.revise.RRR(),
    xk.revise.RRRG(),
    xk.revise.RBR(),
    xk.revise.CDEP(),
    xk.revise.HINT(),
    xk.revise.CE(),
):
    runs[strategy.name] = xk.train(fresh, task, feedback, strategy, steps=300)
    print(f"{strategy.name:6} {runs[strategy.name].seconds:4.1f} s")

result = xk.compare(runs, task, images=30)

# %%
accuracy = result.table["test_accuracy"]
assert accuracy[["RRR", "CDEP", "CE"]].min() > 92 and accuracy["RBR"] > accuracy["no feedback"] + 5
assert accuracy[["RRR-G", "HINT"]].max() < accuracy[["RRR", "CDEP", "CE"]].min() - 2
assert result.table.loc["RRR", "wr_gradient"] < 5 and result.table.loc["RRR-G", "wr_GradCAM"] < 5


# %% [markdown]
# RRR, CDEP and CE repair the model. RBR mostly comes close, but it is slow, and one run can end several points below the
# next. The two that work through GradCAM fall short, although RRR-G's own wr is almost 0.
#
# ## Why GradCAM is a weak lever
# Look at RRR-G's maps above, and at how many are blank. We suspect two loopholes.
#
# 1. **The map can go blank.** It averages its weights over all places, and then drops what is negative. A network can
#    make the whole map negative and go on reading the corner. A blank map has no penalty.
# 2. **The square leaks.** Each cell of the last feature map sees 10×10 pixels. So cells up to four pixels *outside* the
#    mask can read the square, and nothing penalises those.
#
# We can close each and see. A loss in xilkit is any differentiable explainer with any penalty, so a map without the
# average and the ReLU takes a few lines. For the leak, we widen the masks by four pixels.
#
# **Predict:** which of the two matters?


# %%
@xk.explain.explainer
def local_cam(trace):
    """GradCAM with each place's own gradient, and with its sign."""
    features = trace.features()  # (N, channels, h, w), from the last convolution
    return (trace.gradient(trace.score, features) * features).sum(dim=1, keepdim=True)


wider = xk.Feedback(task)
for index, mask in enumerate(F.max_pool2d(task.train.shortcut.float(), 9, stride=1, padding=4).bool()):
    wider.add(index, wrong=mask)

local = xk.revise.Loss(local_cam, xk.revise.squared)
trials = {"no blank maps": (feedback, local), "no leak": (wider, xk.revise.RRRG()), "both closed": (wider, local)}
closed = {
    name: xk.metrics.accuracy(xk.train(fresh, task, *each, steps=300), task.test) for name, each in trials.items()
}
for name, value in {"RRR-G": accuracy["RRR-G"], **closed}.items():
    print(f"{name:14} {value:.1f}%")
assert closed["both closed"] > 92 and closed["both closed"] > max(closed["no blank maps"], closed["no leak"]) + 4


# %% [markdown]
# Both do: training finds whichever loophole is left. With the two closed, a loss on feature maps is as good as RRR.
# In the paper, with another network and 50 epochs, RRR-G and HINT do much better. A method's rank depends on the model.
#
# ## Mix your own
# A penalty is a function that gives one number per example, and strategies add up with `+`. Below are a penalty of our
# own, and a penalty together with a reward. `Energy` rewards the share of GradCAM inside $R$; unlike HINT, it does not
# ask the map to fill $R$.


# %%
@xk.revise.penalty
def absolute(maps, wrong):
    return (wrong * maps).abs().sum(dim=(1, 2, 3))


mixes = [xk.revise.Loss(xk.explain.input_gradient, absolute), xk.revise.CE() + xk.revise.Energy(balance=1)]
for mix in mixes:
    reached = xk.metrics.accuracy(xk.train(fresh, task, feedback, mix, steps=200), task.test)
    print(f"{mix.name}: {reached:.1f}%")
    assert reached > accuracy["no feedback"] + 5

# %% [markdown]
# Not every pair can work, and xilkit says why:

# %%
try:
    xk.revise.Loss(xk.explain.lime, absolute)
except ValueError as error:
    print(error)

# %% [markdown]
# ## Your turn
# Your explainer and your penalty are now in this Lab's menus. Paint about ten masks. Which strategies work with so few?
# Does it matter whether they start from the fooled model or from scratch?

# %%
xk.Lab(task, file="lesson03.xilkit", explainers=[local_cam], penalties=[absolute], show=["pairs", "sums", "start"])

# %% [markdown]
# ## What you learned
# - A revise strategy changes the data, or adds a loss made of an explainer and a penalty.
# - A loss can only remove what its explainer can see.
#
# **Limits.** This was one seed, one small network, and a perfect mask on every image. A point or two is noise, and
# for RBR, RRR-G and HINT ten can be: even another processor's rounding moves them. `docs/benchmarks.md` has five seeds.
# Nobody paints 10,000 masks, so
# [lesson 04](04_the_loop.ipynb) asks how few are enough.
