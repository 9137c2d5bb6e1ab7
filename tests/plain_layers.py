"""Each layer's formula written the plain way, on the layer's own weights.

The tests hold the layers to these, and the benchmarks time the two side by side. Windows must
divide the map, and are not shifted.
"""

import math

import torch
import torch.nn.functional as F
from einops import rearrange

from reflectremove import layers


def linear(layer, x):
    return F.linear(x, layer.weight, layer.bias)


def conv(layer, x):
    planes = x.reshape(-1, *x.shape[-3:]).permute(0, 3, 1, 2).contiguous()
    out = F.conv2d(planes, layer.weight, layer.bias, padding="same", groups=layer.groups)
    return out.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def mlp(steps, x):
    return linear(steps[2], linear(steps[0], x).relu())


def cut(x, window):
    """To (windows, streams, height, width, C)."""
    x = x if x.ndim == 5 else x[None]
    return rearrange(x, "s b (y h) (x w) c -> (b y x) s h w c", h=window[0], w=window[1])


def join(tokens, like, window):
    sizes = {"y": like.shape[-3] // window[0], "x": like.shape[-2] // window[1]}
    pattern = "(b y x) (s h w) c -> s b (y h) (x w) c"
    return rearrange(tokens, pattern, h=window[0], w=window[1], **sizes).reshape(
        *like.shape[:-1], -1
    )


def by_head(x, heads):
    return rearrange(x.flatten(1, -2), "b n (h d) -> b h n d", h=heads)


def attend(q, k, v, bias, heads):
    q, k, v = (by_head(x, heads) for x in (q, k, v))
    weights = (q @ k.mT / q.shape[-1] ** 0.5 + bias).softmax(-1)
    return rearrange(weights @ v, "b h n d -> b n (h d)")


def window_attention(layer, x):
    q, k, v = linear(layer.qkv, cut(x, layer.window)).chunk(3, -1)
    bias = layer.position_table[layer.position_index].permute(2, 0, 1)
    return join(linear(layer.proj, attend(q, k, v, bias, layer.heads)), x, layer.window)


def importance(layer, windows):
    return linear(layer.score, conv(layer.conv, windows).relu().mean((-3, -2))).sigmoid()


def window_importance(layer, x):
    return importance(layer, cut(x, layer.window)).view(len(x), x.shape[1] // layer.window[0], -1)


def agent_attention(layer, x):
    q, k, v = linear(layer.qkv, cut(x, layer.window)).chunk(3, -1)
    pooled = F.adaptive_avg_pool2d(
        rearrange(q, "n s h w c -> (n s) c h w"), math.isqrt(layer.agents)
    )
    agents = rearrange(pooled, "(n s) c h w -> n (s h w) c", n=len(q))
    score = importance(layer.window_importance, q).mean(1, keepdim=True)
    share = mlp(layer.agent_importance, agents).sigmoid()
    total = layer.min_agents + (layer.agents - layer.min_agents) * score
    weight = total * share / (share.sum(1, keepdim=True) + 1e-6)
    agents = agents * weight
    summaries = attend(agents, k, v, layer.gather_bias * weight[:, None], layer.heads)
    out = attend(q, agents, summaries, layer.spread_bias * weight[:, None].mT, layer.heads)
    return join(linear(layer.proj, out + conv(layer.local, v).flatten(1, 3)), x, layer.window)


def cosine_attention(layer, q, k, v):
    """q and k are (windows, 1, height, width, C), of any two sizes."""
    axes, offsets = [], []
    for of_q, of_k in zip(q.shape[2:4], k.shape[2:4], strict=True):
        fine, coarse = max(of_q, of_k), min(of_q, of_k)
        margin = (fine - coarse) // 2
        z = 8 * (torch.arange(fine + coarse - 1) - (coarse - 1) - margin) / (fine - 1 - margin)
        axes.append(z.sign() * torch.log2(1 + z.abs()) / 3)
        offsets.append(torch.arange(of_q)[:, None] - torch.arange(of_k) + of_k - 1)
    table = mlp(layer.position_mlp, torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).to(q))
    bias = table[offsets[0][:, None, :, None], offsets[1][None, :, None, :]]
    bias = 16 * rearrange(bias, "y x v u h -> h (y x) (v u)").sigmoid()
    q, k, v = (by_head(x, layer.heads) for x in (q, k, v))
    cosines = F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT
    weights = (cosines * layer.logit_scale.clamp(max=math.log(100)).exp() + bias).softmax(-1)
    return rearrange(weights @ v, "b h n d -> b n (h d)")


def through_anchors(layer, x, qkv):
    q, k, v = cut(qkv, layer.stripe).chunk(3, -1)
    pooled = F.avg_pool2d(x.permute(0, 3, 1, 2), layer.factor).permute(0, 2, 3, 1)
    anchors = cut(linear(layer.anchor, pooled), [side // layer.factor for side in layer.stripe])
    summaries = cosine_attention(layer.gather, anchors, k, v)
    return join(cosine_attention(layer.spread, q, anchors, summaries), x, layer.stripe)


def stripe_attention(layer, x):
    return linear(layer.proj, through_anchors(layer.stripes, x, linear(layer.qkv, x)))


def mixed_attention(layer, x):
    near, far = linear(layer.qkv, x).chunk(2, -1)
    near = cosine_attention(layer.windows, *cut(near, layer.window).chunk(3, -1))
    halves = [join(near, x, layer.window), through_anchors(layer.stripes, x, far)]
    return linear(layer.proj, torch.cat(halves, -1))


def gate(x):
    (t1, t2), (r1, r2) = (stream.chunk(2, -1) for stream in x)
    return torch.stack([t1 * r2, r1 * t2])


def locality(layer, x):
    x = gate(conv(layer.local, linear(layer.expand, layer.norm(x))))
    return linear(layer.proj, x * linear(layer.channel_gate, x.mean((2, 3), keepdim=True)))


def mugi(layer, x):
    x = x + torch.stack(list(layer.stream_scales))[:, None, None, None] * locality(
        layer.locality, x
    )
    return x + layer.gate_scale * linear(layer.proj, gate(linear(layer.expand, layer.norm(x))))


def dual_stream(layer, x):
    normed = layer.norm(x)
    within = torch.stack([agent_attention(layer.within, stream) for stream in normed])
    x = x + layer.attention_scale * (within + agent_attention(layer.across, normed))
    return x + layer.locality_scale * locality(layer.locality, x)


def fmim(layer, image):
    x = conv(layer.embed, image)
    cutoff = mlp(layer.cutoff, x.mean((1, 2))).sigmoid()
    down, across = (
        torch.exp(-0.5 * (4 * torch.fft.fftfreq(side).to(x) / share[:, None]) ** 2)
        for side, share in zip(x.shape[1:3], cutoff.T, strict=True)
    )
    mask = down[:, :, None, None] * across[:, None, :, None]
    spectrum = torch.fft.fft2(x, dim=(1, 2))
    return tuple(torch.fft.ifft2(m * spectrum, dim=(1, 2)).abs() for m in (mask, 1 - mask))


def channel_attention(layer, query, context):
    q = conv(layer.q[1], linear(layer.q[0], query))
    k, v = conv(layer.kv[1], linear(layer.kv[0], context)).chunk(2, -1)
    q, k, v = (by_head(x, layer.heads).mT for x in (q, k, v))
    weights = (F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT * layer.temperature).softmax(-1)
    return linear(layer.proj, rearrange(weights @ v, "b h d n -> b n (h d)").reshape(context.shape))


def aflb(layer, x, image):
    low, high = fmim(layer.mining, image)
    low = channel_attention(layer.low_attention, low, x)
    high = channel_attention(layer.high_attention, high, x)
    gates = layer.modulation
    place = conv(gates.spatial_gate, torch.stack([high.amax(-1), high.mean(-1)], -1)).sigmoid()
    pooled = (low.mean((1, 2), keepdim=True), low.amax((1, 2), keepdim=True))
    channel = sum(mlp(gates.channel_gate, p) for p in pooled).sigmoid()
    merged = linear(gates.proj, low * place + high * channel)
    branch = channel_attention(layer.merge_attention, x, merged)
    return layer.input_scale * x + layer.branch_scale * branch


def mona(layer, x):
    z = linear(layer.down, layer.norm_scale * layer.norm(x) + layer.input_scale * x)
    z = z + sum(conv(c, z) for c in (layer.conv3, layer.conv5, layer.conv7)) / 3
    return x + linear(layer.up, F.gelu(z + linear(layer.mix, z)))


def cases(dim, side):
    """(layer, its formula, its inputs' shapes). `side` is a multiple of 48, and `dim` of 6."""
    one, two, image = (1, side, side, dim), (2, 1, side, side, dim), (1, side, side, 3)
    stripe = (48, side)
    return [
        (layers.WindowAttention(dim, 3), window_attention, [one]),
        (layers.DynamicAgentAttention(dim, 3), agent_attention, [one]),
        (layers.LayerwiseDynamicAgentAttention(dim, 3), agent_attention, [two]),
        (layers.AnchoredStripeAttention(dim, 3, stripe), stripe_attention, [one]),
        (layers.MixedAttention(dim, 3, stripe=stripe), mixed_attention, [one]),
        (layers.DualStreamBlock(dim, 3), dual_stream, [two]),
        (layers.GaussianAFLB(dim, 3), aflb, [one, image]),
        (layers.GaussianFMiM(dim), fmim, [image]),
        (layers.WindowImportanceEstimator(dim), window_importance, [one]),
        (layers.MuGIBlock(dim), mugi, [two]),
        (layers.Mona(dim), mona, [one]),
    ]
