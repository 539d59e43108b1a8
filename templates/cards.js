// Search, filters and sorting. Without this script the page shows every card, sorted by p.
(() => {
  const isNarrow = matchMedia("screen and (max-width: 40rem)").matches;
  const ROW = isNarrow ? 1 : 3;
  const form = document.querySelector(".controls");
  const { search, view, sort, findings } = form.elements;
  const sortKeys = {
    p: (card) => card.place,
    auc: (card) => -Math.abs(card.node.dataset.auc - 0.5),
    thesis: (card) => Number(card.node.dataset.thesis),
  };
  const questions = [...document.querySelectorAll(".cards")].map((grid, number) => ({
    grid,
    atFirst: number ? ROW : 2 * ROW,
    more: grid.nextElementSibling,
    showAll: false,
    cards: [...grid.children].map((node, place) => {
      const names = [...node.querySelectorAll("h4, .key")].map((part) => part.textContent);
      const region = node.querySelector(".where")?.getAttribute("aria-label") ?? "";
      return { node, place, text: [...names, region].join(" ").toLowerCase() };
    }),
  }));
  // Cards that a link led to. They outlast Back, so that the page does not shift under the reader.
  const opened = new Set();

  const cardAt = (hash) => document.getElementById(hash.slice(1))?.closest(".card");

  function matches({ node, text }) {
    return (
      search.value.toLowerCase().split(/\s+/).every((word) => text.includes(word)) &&
      (!view.value || node.dataset.view === view.value) &&
      (!findings.checked || node.classList.contains("found"))
    );
  }

  function filtersInWords() {
    const words = search.value.trim();
    const parts = [words && `“${words}”`, view.value && `view ${view.value}`, findings.checked && "findings only"];
    return parts.filter(Boolean).join(", ");
  }

  function countInWords(shown, matching, others) {
    const filters = filtersInWords();
    return [
      matching ? `Showing ${shown} of ${matching} ${matching === 1 ? "card" : "cards"}.` : "No card matches.",
      filters && `Filter: ${filters}.`,
      sort.selectedIndex && `Sorted by: ${sort.selectedOptions[0].text}.`,
      others && `Also showing ${others} that you opened by a link.`,
    ].filter(Boolean).join(" ");
  }

  function arrange({ grid, cards, more, atFirst, showAll }) {
    const key = sortKeys[sort.value];
    cards.sort((a, b) => key(a) - key(b) || a.place - b.place);
    // Moving cards loses the browser's place among them, so it is done only for a new order.
    if (cards.some(({ node }, place) => node !== grid.children[place])) {
      grid.append(...cards.map(({ node }) => node));
    }
    const matching = cards.filter(matches);
    const listed = new Set(showAll ? matching : matching.slice(0, atFirst));
    for (const card of cards) card.node.hidden = !listed.has(card) && !opened.has(card.node);

    const visible = cards.filter(({ node }) => !node.hidden);
    const shown = visible.filter(matches).length;
    more.querySelector("[role=status]").textContent = countInWords(shown, matching.length, visible.length - shown);
    more.querySelector(".clear").hidden = !filtersInWords();
    const toggle = more.querySelector(".toggle");
    toggle.textContent = showAll ? "Show fewer" : "Show all";
    toggle.hidden = matching.length <= atFirst;
  }

  const update = () => questions.forEach(arrange);

  function startAfresh() {
    opened.clear();
    update();
    // The controls stay in view while the cards scroll, so the results may lie above the screen.
    const first = document.querySelector(".question");
    if (first.getBoundingClientRect().top < form.getBoundingClientRect().top) first.scrollIntoView();
  }

  function open(card) {
    if (card) opened.add(card);
    update();
  }

  function keepingInPlace(element, change) {
    const { top } = element.getBoundingClientRect();
    change();
    scrollBy(0, element.getBoundingClientRect().top - top);
  }

  for (const question of questions) {
    const { grid, more } = question;
    more.hidden = false;
    more.querySelector(".toggle").addEventListener("click", () => {
      question.showAll = !question.showAll;
      if (question.showAll) return arrange(question);
      for (const node of grid.children) opened.delete(node);
      keepingInPlace(more, () => arrange(question));
    });
    more.querySelector(".clear").addEventListener("click", () => {
      [search.value, view.value, findings.checked] = ["", "", false];
      keepingInPlace(grid, update);
    });
  }
  for (const link of document.querySelectorAll("#summary a, #conditions a, #false-matches a")) {
    cardAt(link.hash)?.classList.add("cited");
  }
  if (isNarrow) document.querySelector(".overview details").open = false;
  form.hidden = false;
  form.addEventListener("input", startAfresh);
  form.addEventListener("submit", (event) => event.preventDefault());
  // The browser does the scrolling, after it has noted the place to which Back returns.
  document.addEventListener("click", (event) => {
    const card = cardAt(event.target.closest("a")?.getAttribute("href") ?? "");
    if (card) open(card);
  });
  addEventListener("hashchange", () => {
    const card = cardAt(location.hash);
    const wasHidden = card?.hidden;
    open(card);
    if (wasHidden) card.scrollIntoView();
  });
  // Browsers restore the controls after this script has run, and some send no event for it.
  addEventListener("pageshow", update);
  open(cardAt(location.hash));
})();
