"""Reading pages and figures back."""

import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

AWKWARD = ["<b>A & $x_</b>", "=1+1"]


def svg_texts(svg):
    return ["".join(x.itertext()) for x in ElementTree.fromstring(svg).findall(".//{*}text")]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.source, self.pieces, self.images, self.links = path.read_text(), [], [], []
        self.feed(self.source[self.source.index("<body") :])
        self.text = re.sub(r"\s+", " ", "".join(self.pieces))

    def handle_data(self, data):
        self.pieces.append(data)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.pieces.append(" " * (tag in ("td", "th", "small", "div")))
        self.links += [found[key] for key in ("src", "href") if key in found]
        if tag == "img":
            self.images.append(base64.b64decode(found["src"].partition(",")[2]))
