// Folds a node's rarely used settings away. One that has been changed stays in sight.

import { button, el } from "./dom.js";
import { addPanel, after, growToFit, widget } from "./graph.js";

export function foldRareSettings(node) {
  const { required, optional } = node.constructor.nodeData?.input ?? {};
  const names = Object.entries({ ...required, ...optional }).filter(
    ([, spec]) => spec[1]?.rarely_used,
  );
  const rare = names.map(([name]) => widget(node, name)).filter(Boolean);
  if (!rare.length) return;
  const usual = new Map(rare.map((each) => [each, each.value]));
  const isLinked = ({ name }) =>
    node.inputs.some((input) => input.name === name && input.link != null);
  let open = false;

  function fold() {
    for (const each of rare) {
      each.hidden = each.options.hidden =
        !open && each.value === usual.get(each) && !isLinked(each);
      // Older editors leave a gap for a hidden widget.
      if (each.hidden) each.computeSize = () => [0, -4];
      else delete each.computeSize;
    }
    toggle.textContent = open ? "Fewer settings" : "More settings";
    growToFit(node);
  }

  const toggle = button("", () => {
    const before = node.computeSize()[1];
    open = !open;
    fold();
    if (!open) node.setSize([node.size[0], node.size[1] + node.computeSize()[1] - before]);
  });
  toggle.classList.add("ce-link");
  addPanel(node, "folding", el("div.root", toggle), 34, 34);
  for (const each of rare) after(each, "callback", () => each.hidden && fold());
  after(node, "onConfigure", () => queueMicrotask(fold));
  fold();
  node.setSize([node.size[0], node.computeSize()[1]]);
}
