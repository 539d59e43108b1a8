// Search, filters and sorting. Without this script the page shows every card, sorted by p.
(() => {
  const FIRST_CARDS = 9;
  const form = document.querySelector(".controls");
  const sortKeys = {
    p: (card) => card.place,
    auc: (card) => -Math.abs(card.node.dataset.auc - 0.5),
    thesis: (card) => Number(card.node.dataset.thesis),
  };
  const questions = [...document.querySelectorAll(".cards")].map((grid) => ({
    grid,
    more: grid.nextElementSibling,
    showAll: false,
    cards: [...grid.children].map((node, place) => {
      const names = [...node.querySelectorAll("h4, .key")].map((part) => part.textContent);
      const region = node.querySelector(".where")?.getAttribute("aria-label") ?? "";
      return { node, place, text: [...names, region].join(" ").toLowerCase() };
    }),
  }));

  function update() {
    const { search, view, sort, findings } = form.elements;
    const words = search.value.toLowerCase().split(/\s+/);
    const key = sortKeys[sort.value];
    for (const question of questions) {
      question.cards.sort((a, b) => key(a) - key(b) || a.place - b.place);
      let matching = 0;
      for (const { node, text } of question.cards) {
        const matches =
          words.every((word) => text.includes(word)) &&
          (!view.value || node.dataset.view === view.value) &&
          (!findings.checked || node.classList.contains("found"));
        matching += matches;
        node.hidden = !matches || (!question.showAll && matching > FIRST_CARDS);
      }
      question.grid.append(...question.cards.map((card) => card.node));
      const shown = question.showAll ? matching : Math.min(matching, FIRST_CARDS);
      const [status, button] = question.more.children;
      status.textContent = matching ? `Showing ${shown} of ${matching} cards.` : "No card matches.";
      button.textContent = question.showAll ? "Show fewer" : "Show all";
      button.hidden = matching <= FIRST_CARDS;
    }
  }

  function reveal(hash) {
    const target = document.getElementById(hash.slice(1));
    if (target?.matches(".card")) {
      target.hidden = false;
      target.scrollIntoView();
    }
  }

  for (const question of questions) {
    question.more.hidden = false;
    question.more.lastElementChild.addEventListener("click", () => {
      question.showAll = !question.showAll;
      update();
    });
  }
  form.hidden = false;
  form.addEventListener("input", update);
  form.addEventListener("submit", (event) => event.preventDefault());
  document.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
  update();
  reveal(location.hash);
})();
