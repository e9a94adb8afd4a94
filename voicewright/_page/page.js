// What the page needs in the browser, beyond Gradio's own components.
(() => {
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

  // A question takes the focus, because the button that asked it may be gone from sight.
  let asked;
  new MutationObserver(() => {
    const answer = document.querySelector(".vw-note.question button");
    if (answer && answer !== asked) (asked = answer).focus();
  }).observe(document.documentElement, { childList: true, subtree: true });
})();
