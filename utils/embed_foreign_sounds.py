#!/usr/bin/env python3
"""Write the shipped encoder's embeddings of generated sounds. Run it whenever that encoder changes."""

from fewsound.encoders.foreign import STORED, store_foreign_embeddings
from fewsound.encoders.procedural.encoder import ProceduralEncoder
from fewsound.program import Parser, program


def main() -> None:
    Parser(description=__doc__).parse_args()
    with program():
        store_foreign_embeddings(ProceduralEncoder.load())
        print(f"Wrote {STORED}")


if __name__ == "__main__":
    main()
