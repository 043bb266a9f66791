"""Mixed-precision training with timm, from random weights, fed by loader processes."""

import timm
import torch
from repeatable import digest, make_repeatable

make_repeatable()
data = torch.utils.data.TensorDataset(torch.randn(32, 3, 64, 64), torch.randint(10, (32,)))
for name, options in [("resnet18", {}), ("vit_tiny_patch16_224", {"img_size": 64, "depth": 2})]:
    model = timm.create_model(name, num_classes=10, **options).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    scaler = torch.amp.GradScaler(init_scale=256)
    for images, labels in torch.utils.data.DataLoader(data, batch_size=8, num_workers=2, pin_memory=True):
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.float16):
            logits = model(images.cuda(non_blocking=True))
            loss = torch.nn.functional.cross_entropy(logits, labels.cuda(non_blocking=True))
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        print(name, loss.item())
    print(digest(model.state_dict().values()))
