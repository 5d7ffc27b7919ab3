# %% [markdown]
# # 02 · Three explainers, and what wr hides
#
# **You will** see how three explainers work and where they disagree, write the wrong-reason score wr, and fool it.
# **You need** lesson 01. **It takes** 30 minutes.
# The exercises add 13.

# %%
import torch

import xilkit as xk

xk.course.diagram("loop", "Explain")

# %% [markdown]
# ## One model, three stories
# You can only correct a reason that you can see. Here is lesson 01's fooled model under three explainers. They differ, since
# each asks the model another question.

# %%
task = xk.datasets.decoy_mnist()
fooled = xk.models.fooled(task)
x, square = task.test.x[:100], task.test.shortcut[:100]
xk.plots.explanations(fooled, task.test[:8])

# %% [markdown]
# ## The input gradient
# *If this pixel were slightly brighter, how would the output change?* One backward pass answers that for all pixels.

# %%
xk.course.diagram("gradient")

# %% [markdown]
# Take a model with two pixels and two classes. Class 0 has the logit 0, and class 1 has $z = 1 x_1 + 2 x_2$. At
# $x = (0.5, 0.3)$, $z$ is 1.1, and the probabilities are 0.25 and 0.75. Raise $x_2$ by 0.01, and they become 0.246 and 0.754.
# The sum of their logarithms falls by 0.01, so the gradient of $x_2$ is $-1$. That of $x_1$, with half the weight, is $-0.5$.
#
# $$g = \nabla_x \sum_k \log p_k$$
#
# $x$ is the image, $p_k$ the probability of class $k$, and $\nabla_x$ takes the slope for each pixel. In xilkit, an explainer
# gets a `trace`, the record of one pass through the model.

# %%
xk.course.source(xk.explain.input_gradient)

# %%
tiny = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(2, 2, bias=False))
tiny[1].weight.data = torch.tensor([[0.0, 0], [1, 2]])
g = xk.explain.input_gradient(tiny, torch.tensor([[[[0.5, 0.3]]]])).flatten()
assert torch.allclose(g, torch.tensor([-0.5, -1]), atol=0.01)
g

# %% [markdown]
# Both pixels speak *for* class 1, and both gradients are negative.
#
# **Predict:** on the digits, does this map point the same way as the gradient of the predicted logit? We write that as an
# explainer of our own: `trace.score` is the logit, and `trace.gradient` differentiates by the pixels.


# %%
@xk.explain.explainer
def logit_gradient(trace):
    return trace.gradient(trace.score)


both = [explain(fooled, x).flatten(1) for explain in (xk.explain.input_gradient, logit_gradient)]
cosine = torch.cosine_similarity(*both).mean()
print(f"mean cosine between the two: {cosine:.2f}")
assert cosine < -0.5
xk.plots.explanations(fooled, task.test[:8], [xk.explain.input_gradient, logit_gradient])

# %% [markdown]
# They point in opposite directions. When the model gets surer of one class, the other nine log-probabilities fall, and
# so does the sum. So in this map, size says how much a pixel matters, and a *negative* value speaks for the predicted class.
#
# ## GradCAM
# *Where are the features that speak for this class?* Single pixels are noisy. A convolution's output is coarser and means
# more: it has a **feature map** for each channel, which shows where one pattern was found.

# %%
xk.course.diagram("GradCAM")

# %% [markdown]
# Take two feature maps of 2×2 cells, and the slope of the class's logit for each cell.
#
# | Channel | Feature map $A$ | Slopes | Their mean $\alpha$ | $\alpha A$ |
# |---|---|---|---|---|
# | 1 | $\begin{bmatrix} 2 & 0 \cr 0 & 0 \end{bmatrix}$ | $\begin{bmatrix} 3 & 1 \cr 0 & 0 \end{bmatrix}$ | 1 | $\begin{bmatrix} 2 & 0 \cr 0 & 0 \end{bmatrix}$ |
# | 2 | $\begin{bmatrix} 0 & 1 \cr 1 & 1 \end{bmatrix}$ | $\begin{bmatrix} 0 & -1 \cr -1 & 0 \end{bmatrix}$ | −0.5 | $\begin{bmatrix} 0 & -0.5 \cr -0.5 & -0.5 \end{bmatrix}$ |
#
# The sum is $\begin{bmatrix} 2 & -0.5 \cr -0.5 & -0.5 \end{bmatrix}$. Keep what is positive, and only the top left cell remains.
#
# $$C = \mathrm{ReLU}\Big(\sum_f \alpha_f A_f\Big), \qquad \alpha_f = \text{the mean over all cells of } \frac{\partial z_y}{\partial A_f}$$
#
# $A_f$ is feature map $f$ of the last convolution, $z_y$ the logit of the class $y$ that is explained, and ReLU sets negative
# values to 0. For display, $C$ is enlarged to the image's size. Of the source, read the lines with `alpha` and `cam`.

# %%
xk.course.source(xk.explain.gradcam)

# %% [markdown]
# ## LIME
# *If I hide parts of the image, which ones does the answer follow?* That needs no gradient, so it works for any model.

# %%
xk.course.diagram("LIME")

# %% [markdown]
# Cut an image into four **segments**. Write 1 for one that is shown, and 0 for one that is blacked out.
#
# | Shown | 1 1 1 1 | 0 1 1 1 | 1 0 1 1 | 1 1 0 1 | 1 1 1 0 |
# |---|---|---|---|---|---|
# | The class's probability | 0.9 | 0.3 | 0.7 | 0.9 | 0.9 |
#
# The line $0.1 + 0.6 s_1 + 0.2 s_2 + 0 s_3 + 0 s_4$ fits all five. Its weights are the map: the first segment matters most.
# A network is no line, so LIME hides random sets of segments, 500 times, and takes the best fit:
#
# $$w = \arg\min_{w, b} \sum_s \pi(s) \, \big(p_y(s) - w \cdot s - b\big)^2 + \lVert w \rVert^2$$
#
# $s$ says which segments are shown, $p_y(s)$ is the class's probability then, and $b$ is a constant. $\pi(s)$ makes samples
# with little hidden count more, and the last term keeps the weights small. Our segments are patches of 4×4 pixels.

# %%
shown = torch.tensor([[1.0, 1, 1, 1], [0, 1, 1, 1], [1, 0, 1, 1], [1, 1, 0, 1], [1, 1, 1, 0]])
with_constant = torch.cat([shown, torch.ones(5, 1)], dim=1)
fitted = torch.linalg.solve(with_constant, torch.tensor([0.9, 0.3, 0.7, 0.9, 0.9]))
assert torch.allclose(fitted, torch.tensor([0.6, 0.2, 0, 0, 0.1]), atol=1e-5)
xk.course.source(xk.explain.lime)

# %% [markdown]
# ## The same maps from Captum and `lime`
# Outside this course you would call two packages: [Captum](https://captum.ai) for gradients and GradCAM, and `lime`.
# xilkit has its own few lines, since a loss needs maps that keep their gradient. They give the same numbers. Skim the
# cell, and look at its figure.

# %%
import captum.attr
import lime.lime_image
import numpy as np

few, predicted = x[:4], xk.metrics.predict(fooled, x[:4])

saliency = captum.attr.Saliency(lambda images: fooled(images).log_softmax(dim=1).sum(dim=1))
coarse = captum.attr.LayerGradCam(fooled, fooled.conv2).attribute(few, target=predicted, relu_attributions=True)


def probabilities(images):  # lime hands over NumPy images (N, H, W, 3), even of grey ones
    with torch.no_grad():
        return fooled(torch.tensor(images[:, None, :, :, 0])).softmax(dim=1).numpy()


def lime_map(image, digit):
    patches = np.arange(28)[:, None] // 4 * 7 + np.arange(28) // 4  # each pixel's patch, from 0 to 48
    explainer = lime.lime_image.LimeImageExplainer(random_state=0, feature_selection="none")
    options = {"top_labels": None, "hide_color": 0, "num_samples": 500, "random_seed": 0}
    found = explainer.explain_instance(image, probabilities, [digit], segmentation_fn=lambda _: patches, **options)
    weights = np.array([weight for _, weight in sorted(found.local_exp[digit])])
    return torch.tensor(weights[patches][None], dtype=torch.float32)


lime.lime_image.tqdm = iter  # no progress bars
theirs = {
    "gradient": saliency.attribute(few.clone().requires_grad_(), abs=False),
    "GradCAM": captum.attr.LayerAttribution.interpolate(coarse, (28, 28), "bilinear").detach(),
    "LIME": torch.stack([lime_map(image[0].numpy(), int(digit)) for image, digit in zip(few, predicted, strict=True)]),
}
rows = {}
for explain in (xk.explain.input_gradient, xk.explain.gradcam, xk.explain.lime):
    ours = explain(fooled, few)
    assert (theirs[explain.name] - ours).norm() < 0.05 * ours.norm()
    rows |= {f"{explain.name}, ours": ours, f"{explain.name}, theirs": theirs[explain.name]}
xk.plots.maps(few, rows)

# %% [markdown]
# ## The wrong-reason score
# Nobody can look at thousands of maps, so Friedrich et al. count: how much of the shortcut does a map call important? Take
# one map of 3×3 pixels, whose shortcut is the top left 2×2, in bold.
#
# | Step | Result |
# |---|---|
# | The map | $\begin{bmatrix} \mathbf{10} & \mathbf{6} & 0 \cr \mathbf{1} & \mathbf{-6} & 0 \cr 0 & 0 & 4 \end{bmatrix}$ |
# | Keep what is positive, and divide by the largest | $\begin{bmatrix} \mathbf{1} & \mathbf{0.6} & 0 \cr \mathbf{0.1} & \mathbf{0} & 0 \cr 0 & 0 & 0.4 \end{bmatrix}$ |
# | The mean of all nine is the threshold | 2.1 / 9 = 0.23 |
# | Which pixels are above it? | $\begin{bmatrix} \mathbf{1} & \mathbf{1} & 0 \cr \mathbf{0} & \mathbf{0} & 0 \cr 0 & 0 & 1 \end{bmatrix}$ |
# | Their share of the shortcut's four | wr = 50% |
#
# $$\mathrm{wr} = \text{the mean over the images of } \frac{\lvert M \cap \{\hat e > t\} \rvert}{\lvert M \rvert}$$
#
# $M$ is the set of the shortcut's pixels, $\hat e$ the scaled map, and the bars count pixels. With many maps, each is scaled
# by its own largest value, and there is one threshold $t$: the mean over all their pixels. A map with nothing positive is
# **blank**. It is left out of both means.

# %%
small_map = torch.tensor([[[10.0, 6, 0], [1, -6, 0], [0, 0, 4]]])
small_mask = torch.tensor([[[1, 1, 0], [1, 1, 0], [0, 0, 0]]])
assert xk.metrics.wr(small_map, small_mask).wr == 50
xk.metrics.wr(small_map, small_mask)

# %% exercise="02.1"

# %% [markdown]
# The library's version works in batches, and has more checks. Compare its heart with yours.

# %%
from xilkit.metrics import wrong_reason

xk.course.source(wrong_reason.scaled, wrong_reason.per_image)

# %% [markdown]
# **Predict:** will the three explainers give our model the same wr?

# %%
scores = {}
for explain in (xk.explain.input_gradient, xk.explain.gradcam, xk.explain.lime):
    scores[explain.name] = float(xk.metrics.wr(explain(fooled, x), square))
    print(f"{explain.name:9} wr = {scores[explain.name]:.1f}")
assert scores["LIME"] - min(scores.values()) > 15

# %% [markdown]
# One model, and LIME's score is far above the lowest. So compare wr between models under one explainer, never across explainers.
# Compare it on the same images, too: it moves by several points with their number.
#
# ## What wr hides
# wr keeps only a map's positive part. But we saw that the gradient is negative where a pixel speaks for the answer.
#
# **Predict** the wr of each of these, as high or low:
#
# - the gradient's *size*, whatever its sign;
# - maps of pure noise, which have nothing to do with any model;
# - maps that are hugely *negative* on the square, so that it decides everything.

# %%
noise = torch.randn(x.shape, generator=torch.Generator().manual_seed(0))
of_size = xk.metrics.wr(xk.explain.input_gradient(fooled, x).abs(), square)
of_noise, of_negative = xk.metrics.wr(noise, square), xk.metrics.wr(noise - 100 * square, square)
print(f"size:     {of_size}\nnoise:    {of_noise}\nnegative: {of_negative}")
assert of_size.wr > scores["gradient"] + 30
assert 28 < of_noise.wr < 40 and of_negative.wr == 0 and of_negative.mass > 60

# %% [markdown]
# By its size, the gradient marks far more of the square than the published score admits. And noise scores about a third.
# So wr means little without its **chance level**, the share of *all* pixels above the threshold. The negative maps score a
# perfect 0, which is why xilkit also prints the **mass**: the share of a map's absolute values that lies in the mask. The
# square covers 2% of the image.
#
# There is a worse case. RRR-G, a method of lesson 03, trains a model to keep its GradCAM off the square. Here it gets a mask
# for every image. (With `balance=1`, λ is set so that the penalty pulls on the weights as hard as the cross-entropy does.)
#
# **Predict:** if its wr under GradCAM falls to a few percent, has it stopped cheating?

# %%
trained = xk.train(fooled, task, xk.obtain.oracle(task), xk.revise.RRRG(balance=1))
result = xk.compare({"before": fooled, "RRR-G": trained}, task, images=50)
row = result.table.loc["RRR-G"]
assert row["wr_GradCAM"] < 10 and row["flip_rate"] > 20 and row["wr_LIME"] > 40

# %% [markdown]
# It has not. GradCAM calls it clean, yet it still changes its answer when only the square changes, and LIME still sees
# that. *An explainer that was trained on can no longer serve as the judge.*
#
# ## A fourth opinion
# Any other explainer from Captum can be shown and scored too. *Integrated gradients* adds up the gradient along the way from
# a black image to this one.

# %%
integrated = xk.explain.from_captum(captum.attr.IntegratedGradients, name="integrated gradients", n_steps=16)
xk.compare({"before": fooled, "RRR-G": trained}, task, [integrated], images=50)

# %% [markdown]
# ## What you learned
# - The gradient asks about tiny changes of pixels, GradCAM about the last features, and LIME about hiding whole segments.
# - wr needs its companions: the chance level, the mass, and the number of blank maps that it left out.
# - A map is a claim about the model. The flip rate tests what the model does.
#
# **Limits.** wr needs true masks, and the flip rate needs a shortcut that can be redrawn; real data seldom offer
# either. LIME's patches here line up exactly with the square, which flatters it.
# [Lesson 03](03_six_ways_to_revise.ipynb) turns explainers into losses.
#
# **Read.** The papers on GradCAM and LIME, under *Explainers* in `docs/reading.md`.
