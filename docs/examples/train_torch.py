"""Trains a model with an attention of its own in PyTorch. Each head learns how far back to look."""

import tensorc
import torch
from torch import nn

TOKENS, HEADS, WIDTH, DELAY = 16, 2, 32, 3
device = "cuda" if torch.cuda.is_available() else "cpu"

# Within a window of 16, a score is a bounded product, less the square of the distance from the head's own lag.
attend = tensorc.compile("""
    S[b, h, i, j] = where((j <= i) & (i - j < 16),
                          tanh(sum[d](Q[b, i, h, d] * K[b, j, h, d])) - focus[h] * (i - j - lag[h]) ** 2, -inf)
    P = softmax(S, -1)
    Y[b, i, h, d] = sum[j](P[b, h, i, j] * V[b, j, h, d])
""")


class Model(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(TOKENS, WIDTH)
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.focus = nn.Parameter(torch.full((HEADS,), 0.2))
        self.lag = nn.Parameter(torch.tensor([1.0, 6.0]))
        self.predict = nn.Linear(WIDTH, TOKENS)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        q, k, v = self.project(self.embed(tokens)).unflatten(-1, (3, HEADS, -1)).unbind(-3)
        return self.predict(attend(Q=q, K=k, V=v, focus=self.focus, lag=self.lag).flatten(-2))


torch.manual_seed(0)
model = Model().to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
for _ in range(150):
    tokens = torch.randint(TOKENS, (8, 64), device=device)
    loss = nn.functional.cross_entropy(model(tokens)[:, DELAY:].mT, tokens[:, :-DELAY])  # Recall an earlier token.
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

print(f"the loss is {loss:.4f}, and the heads look back by {model.lag[0]:.1f} and {model.lag[1]:.1f}")
assert loss < 0.05
assert (model.lag - DELAY).abs().min() < 0.5
