"""A GIN with a virtual node scores molecules, and in every layer global_add_pool waits for the GPU to learn their number.
`sized` passes the number."""

import torch
from steady import chosen_form, time_steps
from torch import nn
from torch_geometric.nn import GINConv, global_add_pool

MOLECULES, ATOMS, WIDTH, LAYERS = 1536, 28, 128, 5


def mlp() -> nn.Sequential:
    return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.ReLU(inplace=True), nn.Linear(WIDTH, WIDTH))


def normed_mlp() -> nn.Sequential:
    wide = 2 * WIDTH
    return nn.Sequential(
        nn.Linear(WIDTH, wide), nn.BatchNorm1d(wide), nn.ReLU(), nn.Linear(wide, WIDTH), nn.LayerNorm(WIDTH), nn.ReLU()
    )


convs = nn.ModuleList(GINConv(mlp()) for _ in range(LAYERS))
updates = nn.ModuleList(normed_mlp() for _ in range(LAYERS))
embed, head = nn.Embedding(100, WIDTH), nn.Linear(WIDTH, 1)

form = chosen_form("sized")
torch.set_grad_enabled(False)
torch.set_float32_matmul_precision("high")
nn.ModuleList([convs, updates, embed, head]).cuda().eval()

atom = torch.arange(MOLECULES * ATOMS)
bonds = torch.stack([atom, atom // ATOMS * ATOMS + (atom + 1) % ATOMS])
edge_index = torch.cat([bonds, bonds.flip(0)], dim=1).cuda()
batch = (atom // ATOMS).cuda()
elements = torch.randint(100, (MOLECULES * ATOMS,)).cuda()
size = MOLECULES if form == "sized" else None


def score() -> torch.Tensor:
    x = embed(elements)
    virtual = x.new_zeros(MOLECULES, WIDTH)
    for conv, update in zip(convs, updates, strict=True):
        x = conv(x + virtual[batch], edge_index).relu_()
        virtual = virtual + update(global_add_pool(x, batch, size) + virtual)
    return head(virtual).sigmoid()


time_steps(score, torch.cuda.synchronize)
