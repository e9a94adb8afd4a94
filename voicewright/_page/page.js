// What the page needs in the browser, beyond Gradio's own components.
const pageSettings = () => JSON.parse(document.querySelector("[data-page]")?.dataset.page ?? "null");
(() => {
  // Asking whether there is news costs far less than one of Gradio's events.
  let lastNews, failures = 0, quiet = 0;
  async function listen() {
    const given = pageSettings();
    if (given) {
      const answer = await fetch(`news?ticket=${given.ticket}`).catch(() => null);
      const news = await answer?.text().catch(() => null);
      failures = answer?.ok ? 0 : failures + 1;
      say(document.querySelector("#masthead"), failures < 3 ? "" : answer?.status === 403 ? news : given.words.closed);
      if (answer?.ok && news !== lastNews) document.dispatchEvent(new Event("voicewright-news"));
      quiet = news === lastNews ? quiet + 1 : 0;
      lastNews = news;
    }
    setTimeout(listen, quiet < 20 ? 1000 : 2000);
  }
  listen();

  // Show what only the browser knows, after the row or the block that it is about.
  function say(block, words) {
    const anchor = block.closest(".vw-ways") ?? block;
    let note = anchor.nextElementSibling;
    if (!note?.matches(".vw-note.own")) {
      if (!words) return;
      note = Object.assign(document.createElement("p"), { className: "vw-note own failed", role: "alert" });
      anchor.after(note);
    }
    if (!words) note.remove();
    else if (note.textContent !== words) note.textContent = words;
  }

  // Gradio says nothing if the microphone is refused, and goes on as if it were recording.
  let isAllowed = false;
  document.addEventListener("click", async (event) => {
    const button = event.target.closest(".vw-microphone .record-button"), { words } = pageSettings() ?? {};
    if (!button || isAllowed || !words) return;
    event.stopPropagation();
    if (event.detail > 1) return;
    const block = button.closest(".vw-microphone");
    try {
      const microphone = await navigator.mediaDevices.getUserMedia({ audio: true });
      say(block, "");
      isAllowed = true;
      button.click();
      isAllowed = false;
      // While it is open, no browser asks a second time.
      setTimeout(() => microphone.getTracks().forEach((track) => track.stop()), 1000);
    } catch {
      say(block, navigator.mediaDevices ? words.refused : words.insecure);
    }
  }, true);

  // A file that is too large is refused before it is sent.
  for (const kind of ["drop", "change"]) document.addEventListener(kind, (event) => {
    const zone = event.target.closest(".vw-drop"), given = pageSettings();
    if (!zone || !given?.bytes) return;
    const large = [...((event.dataTransfer ?? event.target).files ?? [])].find((file) => file.size > given.bytes);
    say(zone, large ? given.words.large.replace("{name}", () => large.name) : "");
    if (!large) return;
    event.stopPropagation();
    event.preventDefault();
    if (kind === "change") event.target.value = "";
  }, true);

  // The server reads this cookie.
  document.addEventListener("change", ({ target }) => {
    if (target.id !== "language") return;
    const reach = location.protocol === "https:" ? "SameSite=None; Secure; Partitioned" : "SameSite=Lax";
    document.cookie = `voicewright_language=${target.value}; Path=/; Max-Age=31536000; ${reach}`;
    location.reload();
  });
  // Chinese and Japanese share characters, which the browser draws by the page's language.
  new MutationObserver(() => {
    const shown = document.querySelector("#language")?.value.replace("_", "-");
    if (shown && document.documentElement.lang !== shown) document.documentElement.lang = shown;
  }).observe(document.documentElement, { childList: true, subtree: true });

  // The second click of a double click would start work twice, or hit the row that moved up.
  document.addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("button")) {
      event.stopPropagation();
      event.preventDefault();
    }
  }, true);

  // In a frame on another site, Chromium follows a download link without the visitor's cookie.
  // Anywhere, Gradio's own name for the file would win over the link's.
  document.addEventListener("click", async (event) => {
    const link = event.target.closest("a[download]");
    if (!link || link.href.startsWith("blob:")) return;
    event.preventDefault();
    const answer = await fetch(link.href);
    if (!answer.ok) return alert(await answer.text());
    const copy = document.createElement("a");
    copy.href = URL.createObjectURL(await answer.blob());
    copy.download = link.download;
    copy.click();
    setTimeout(() => URL.revokeObjectURL(copy.href), 60000);
  });

  // Gradio's menus answer any key by opening, and for Tab they do so after they have been left.
  document.addEventListener("keydown", (event) => {
    if (event.key !== "Tab" || !event.target.matches("[role=combobox]")) return;
    event.stopPropagation();
    for (const menu of document.querySelectorAll("[role=listbox]")) menu.tabIndex = -1;
  }, true);

  // Enter would take the first reader whose name holds the letters of a language's code.
  document.addEventListener("keydown", (event) => {
    const box = event.target.closest("#typed [role=combobox]");
    if (event.key !== "Enter" || !/^[a-z]{2}(_[a-z]{2})?$/i.test(box?.value ?? "")) return;
    event.stopPropagation();
    box.blur();
  }, true);

  // Going from before to after, or to another checkpoint, keeps the place in the sound.
  let place = {};
  document.addEventListener("timeupdate", ({ target }) => {
    if (!target.dataset?.group || !target.readyState) return;
    const { group, what } = target.dataset;
    place = { group, what, time: target.ended ? 0 : target.currentTime };
  }, true);
  document.addEventListener("loadedmetadata", ({ target }) => {
    const { group, what } = target.dataset ?? {};
    if (group && group === place.group && what !== place.what) target.currentTime = place.time;
  }, true);

  // Drawing a list again replaces its buttons, so the focus goes back to the row that had it.
  let focused;
  document.addEventListener("pointerdown", () => (focused = null));
  for (const kind of ["focusin", "click"]) document.addEventListener(kind, ({ target }) => {
    focused = target.dataset?.action && { block: target.closest(".block"), ...target.dataset };
  }, true);
  new MutationObserver(() => {
    if (!focused || document.activeElement !== document.body) return;
    const { block, action, target } = focused, buttons = [...block.querySelectorAll("[data-action]:enabled")];
    const inRow = buttons.filter((each) => each.dataset.target === target);
    (inRow.find((each) => each.dataset.action === action) ?? inRow[0] ?? buttons[0])?.focus({ preventScroll: true });
  }).observe(document.documentElement, { childList: true, subtree: true });

  // A question takes the focus, because the button that asked it may be gone from sight.
  let asked;
  new MutationObserver(() => {
    const answer = document.querySelector(".vw-note.question button");
    if (answer && answer !== asked) (asked = answer).focus();
  }).observe(document.documentElement, { childList: true, subtree: true });
})();
