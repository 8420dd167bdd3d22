"""Fine-tunes a Hugging Face encoder with a CRF on top. It needs `pip install ".[torch]" transformers`.

The encoder reads sub-words, and labels belong to words. So the mask is on only at each word's first sub-word, and the
CRF links those across the holes. The corpus may be in any format that crfkit reads, with the word in its first column.
"""

from argparse import ArgumentParser
from importlib.resources import files

import torch
from transformers import AutoModelForTokenClassification, AutoTokenizer

from crfkit import evaluate, read_corpus
from crfkit.torch import CRF

BATCH_SIZE = 16


class Tagger(torch.nn.Module):
    def __init__(self, encoder: str, labels: list[str], scheme: str | None) -> None:
        super().__init__()
        self.labels = labels
        self.tokenizer = AutoTokenizer.from_pretrained(encoder, add_prefix_space=True)
        self.encoder = AutoModelForTokenClassification.from_pretrained(encoder, num_labels=len(labels))
        self.crf = CRF(len(labels), batch_first=True, labels=labels if scheme else None, scheme=scheme)

    def score(self, sentences: list[list[str]]) -> tuple[torch.Tensor, torch.Tensor]:
        """The emissions of the sub-words, and a mask that is on at the first of each word."""
        # A word with no sub-words, such as a control character, would lose its label.
        known = [[word if self.tokenizer.tokenize(word) else "?" for word in words] for words in sentences]
        pieces = self.tokenizer(known, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt")
        mask = torch.zeros_like(pieces.input_ids, dtype=torch.bool)
        for row, words in enumerate(sentences):
            firsts = [pieces.word_to_tokens(row, number) for number in range(len(words))]
            if None in firsts:
                raise SystemExit(f"the sentence that starts {' '.join(words[:8])!r} is too long for the encoder")
            mask[row, [first.start for first in firsts]] = True
        return self.encoder(**pieces.to(self.encoder.device)).logits, mask.to(self.encoder.device)

    def forward(self, sentences: list[list[str]], labellings: list[list[str]]) -> torch.Tensor:
        emissions, mask = self.score(sentences)
        tags = torch.full_like(mask, -100, dtype=torch.long)
        tags[mask] = tags.new_tensor([self.labels.index(label) for labels in labellings for label in labels])
        return -self.crf(emissions, tags, mask, reduction="token_mean")

    @torch.no_grad()
    def predict(self, sentences: list[list[str]]) -> list[list[str]]:
        batches = (sentences[at : at + BATCH_SIZE] for at in range(0, len(sentences), BATCH_SIZE))
        paths = (path for batch in batches for path in self.crf.decode(*self.score(batch)))
        return [[self.labels[tag] for tag in path] for path in paths]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("corpus", nargs="?", help="a labelled file; by default the demo's recipe ingredients")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2", help="a hub name or a folder")
    parser.add_argument("--scheme", help="IOB2, IOB1, IO or IOBES, if all the labellings keep to it")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()

    torch.manual_seed(0)
    corpus = read_corpus(options.corpus or str(files("crfkit.cli") / "ingredients.txt"), partial=False)
    X = [[token if isinstance(token, str) else token[0] for token in tokens] for tokens in corpus.X]
    order = torch.randperm(len(X))
    test, train = order[: len(X) // 5].tolist(), order[len(X) // 5 :]
    labels = sorted({label for labels in corpus.y for label in labels})
    tagger = Tagger(options.encoder, labels, options.scheme or (None if options.corpus else "IOB2")).to(options.device)

    # What starts from random values needs larger steps than what was pretrained.
    pretrained = tagger.encoder.base_model.parameters()
    new = [*tagger.encoder.classifier.parameters(), *tagger.crf.parameters()]
    optimiser = torch.optim.AdamW([{"params": pretrained, "lr": 1e-4}, {"params": new, "lr": 1e-2}])
    for epoch in range(1, options.epochs + 1):
        tagger.train()
        losses = []
        for batch in train[torch.randperm(len(train))].split(BATCH_SIZE):
            loss = tagger([X[k] for k in batch], [corpus.y[k] for k in batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            losses.append(loss.item())
        scores = evaluate([corpus.y[k] for k in test], tagger.eval().predict([X[k] for k in test]))
        name = "span F1" if scores.has_spans else "accuracy"
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}, held-out {name} {scores.headline:.1%}")


if __name__ == "__main__":
    main()
