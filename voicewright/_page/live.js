// Live: carry the microphone's sound to the server in blocks, and play what comes back.
(() => {
  const HEADER_BYTES = 4, FULL_SCALE = 32767, PINGS = 5, REPORT_SECONDS = 0.1;
  const part = (selector) => document.querySelector(`#live-panel ${selector}`);
  const settings = () => JSON.parse(document.querySelector("[data-live]")?.dataset.live ?? "null");
  // Firefox and Safari choose an output only for a media element, which adds a little delay.
  const hasOwnSink = () => "setSinkId" in AudioContext.prototype;
  const canChooseOutput = () => hasOwnSink() || "setSinkId" in HTMLMediaElement.prototype;
  let running = null, devices = [];
  // A browser may name its devices only once the microphone is open, so their names are kept too.
  const chosen = {};
  try {
    Object.assign(chosen, JSON.parse(localStorage.voicewrightDevices));
  } catch {} // None are stored yet, or the page is in a frame that may store nothing.

  // This runs on the audio thread. Each block has one moment at which it can be played, `lag`
  // samples after it began. What comes later is dropped, so the delay never grows.
  function worklet() {
    registerProcessor("relay", class extends AudioWorkletProcessor {
      constructor({ processorOptions }) {
        super();
        Object.assign(this, processorOptions, { now: 0, dropped: 0, peaks: [0, 0] });
        this.heard = new Float32Array(this.block);
        this.made = new Map();
        this.port.onmessage = ({ data }) => {
          if ((data.index + 1) * this.block + this.lag > this.now) this.made.set(data.index, data.samples);
        };
      }

      process([[input]], [[output]]) {
        for (let n = 0; n < output.length; n++) {
          const { block, now } = this, due = now - this.lag, index = Math.floor(due / block);
          const made = this.made.get(index), heard = (this.heard[now % block] = input?.[n] ?? 0);
          if (made) output[n] = made[due % block];
          else if (due >= 0) this.dropped++;
          if ((due + 1) % block === 0) this.made.delete(index);
          this.peaks[0] = Math.max(this.peaks[0], heard);
          this.peaks[1] = Math.max(this.peaks[1], output[n]);
          if (++this.now % block === 0) this.port.postMessage({ index: this.now / block - 1, samples: this.heard });
          if (this.now % this.report === 0) {
            this.port.postMessage({ now: this.now, dropped: this.dropped, peaks: this.peaks });
            this.peaks = [0, 0];
          }
        }
        return true;
      }
    });
  }

  function write(element, words) {
    if (element.textContent !== words) element.textContent = words;
  }

  function say(words, state = "") {
    write(part("#live-message"), words);
    part("#live-message").className = words ? `vw-note ${state}` : "";
  }

  // A device's id can change between visits, while its name stays.
  function idOf(kind) {
    const { id = "", label } = chosen[kind] ?? {}, own = devices.filter((each) => each.kind === kind);
    if (!id || own.some((each) => each.deviceId === id)) return id;
    return own.find((each) => each.label === label)?.deviceId ?? id;
  }

  function draw() {
    const given = settings();
    if (!given || !part("#live-button")) return;
    for (const each of document.querySelectorAll("#live-panel [data-word]")) write(each, given.words[each.dataset.word]);
    write(part("#live-button"), running ? given.words.stop : given.words.start);
    part("#live-button").disabled = !running && !given.voice;
    write(part("#live-voice"), running?.voice ? given.words.heard.replace("{voice}", () => running.voice) : "");
    part("#live-switch").hidden = !running?.voice || !given.voice || given.voice === running.voice;
    part("#live-button").dataset.running = Boolean(running);
    for (const menu of document.querySelectorAll("#live-panel select")) {
      const named = devices.filter((each) => each.kind === menu.name && each.label && each.deviceId !== "default");
      menu.disabled = menu.name === "audiooutput" && !canChooseOutput();
      const choices = [[menu.disabled ? given.words.fixed : given.words.default, ""], ...named.map((each) => [each.label, each.deviceId])];
      const id = menu.disabled ? "" : idOf(menu.name);
      if (!choices.some(([, each]) => each === id)) choices.push([chosen[menu.name].label, id]);
      if (menu.dataset.choices === JSON.stringify(choices)) continue;
      menu.dataset.choices = JSON.stringify(choices);
      menu.replaceChildren(...choices.map(([name, each]) => new Option(name, each, false, each === id)));
    }
  }

  async function listDevices() {
    devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
    draw();
  }

  function stop(words = "") {
    const { socket, microphone, context, player } = running;
    running = null;
    socket?.close();
    microphone?.getTracks().forEach((track) => track.stop());
    player?.pause();
    context?.close();
    for (const meter of document.querySelectorAll("#live-panel meter")) meter.value = meter.min;
    say(words, "failed");
    draw();
  }

  async function start() {
    const { ticket, words: shared } = pageSettings(), words = { ...shared, ...settings().words };
    if (!navigator.mediaDevices) return say(words.insecure, "failed");
    const run = (running = { context: new AudioContext(), trips: [], load: 0, dropped: 0 });
    const end = (why) => running === run && stop(why);
    say(words.starting, "running");
    write(part("#live-figures"), "");
    draw();
    try {
      const input = idOf("audioinput");
      const plain = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
      run.microphone = await navigator.mediaDevices.getUserMedia({
        audio: { ...plain, deviceId: input ? { exact: input } : undefined },
      });
      await listDevices();
      run.output = await destination(run, canChooseOutput() ? idOf("audiooutput") : "");
      const code = new Blob([`(${worklet})()`], { type: "text/javascript" });
      await run.context.audioWorklet.addModule(URL.createObjectURL(code));
    } catch (error) {
      end(run.microphone || error.name === "OverconstrainedError" ? words.unplugged : words.refused);
    }
    if (running !== run) return run.microphone?.getTracks().forEach((track) => track.stop());
    run.microphone.getAudioTracks()[0].onended = run.context.onerror = () => end(words.unplugged);

    const address = new URL(`live?${new URLSearchParams({ ticket, rate: run.context.sampleRate })}`, location);
    address.protocol = address.protocol.replace("http", "ws");
    run.socket = Object.assign(new WebSocket(address), { binaryType: "arraybuffer" });
    run.socket.onclose = () => end(words.lost);
    run.socket.onmessage = ({ data }) => {
      if (running !== run) return;
      if (typeof data !== "string") return play(run, data);
      const news = JSON.parse(data);
      if (news.error) return end(news.error);
      if (news.notice) say(news.notice, "warn");
      Object.assign(run, news.stream);
      if (news.stream) draw();
      if (news.pong || (news.stream && !run.sentAt)) measureTrip(run);
    };
  }

  async function destination(run, output) {
    if (output && hasOwnSink()) await run.context.setSinkId(output);
    if (!output || hasOwnSink()) return run.context.destination;
    const node = run.context.createMediaStreamDestination();
    run.player = Object.assign(new Audio(), { srcObject: node.stream, autoplay: true });
    await run.player.setSinkId(output);
    return node;
  }

  // The way to the server and back is part of the delay, and is long on a Space.
  function measureTrip(run) {
    if (run.sentAt) run.trips.push(performance.now() - run.sentAt);
    if (run.trips.length === PINGS) return connect(run);
    run.sentAt = performance.now();
    run.socket.send("ping");
  }

  function connect(run) {
    const { context, block } = run, rate = context.sampleRate;
    const tripMs = 1.5 * run.trips.sort((a, b) => a - b)[PINGS - 2];
    run.lag = block + Math.round(((run.allowed_ms + tripMs) / 1000 + 2 * context.baseLatency) * rate);
    run.relay = new AudioWorkletNode(context, "relay", {
      channelCount: 1,
      channelCountMode: "explicit",
      processorOptions: { block, lag: run.lag, report: Math.round(REPORT_SECONDS * rate) },
    });
    run.relay.port.onmessage = ({ data }) => running === run && (data.samples ? send : report)(run, data);
    context.createMediaStreamSource(run.microphone).connect(run.relay).connect(run.output);
    if (part("#live-message").classList.contains("running")) say("");
  }

  function send({ socket, block }, { index, samples }) {
    if (socket.bufferedAmount > 4 * block) return;
    const message = new ArrayBuffer(HEADER_BYTES + 2 * block);
    new DataView(message).setUint32(0, index, true);
    new Int16Array(message, HEADER_BYTES).set(samples.map((x) => FULL_SCALE * Math.max(-1, Math.min(1, x))));
    socket.send(message);
  }

  function play({ relay }, message) {
    const samples = Float32Array.from(new Int16Array(message, HEADER_BYTES), (x) => x / FULL_SCALE);
    relay.port.postMessage({ index: new DataView(message).getUint32(0, true), samples });
  }

  function report(run, { now, dropped, peaks }) {
    const { context, microphone } = run, { words } = settings();
    const heardAfter = microphone.getAudioTracks()[0].getSettings().latency ?? 0;
    const seconds = heardAfter + run.lag / context.sampleRate + context.baseLatency + (context.outputLatency ?? 0);
    const figures = {
      delay: Math.round(run.look_ahead_ms + 1000 * seconds),
      load: Math.round(100 * run.load),
      dropouts: ((100 * dropped) / now).toFixed(1),
    };
    if (dropped > run.dropped) Object.assign(run, { dropped, warnsUntil: now + 5 * context.sampleRate });
    const text = words.figures.replace(/{(\w+)}/g, (_, name) => figures[name]);
    write(part("#live-figures"), now < run.warnsUntil ? `${text} · ${words.behind}` : text);
    ["in", "out"].forEach((name, n) => (part(`[name=${name}]`).value = 20 * Math.log10(peaks[n] + 1e-6)));
  }

  document.addEventListener("click", ({ target }) => {
    if (target.id === "live-button") running ? stop() : start();
    if (target.id === "live-switch") running?.socket.send("switch");
  });
  document.addEventListener("change", ({ target }) => {
    if (!target.matches("#live-panel select")) return;
    chosen[target.name] = { id: target.value, label: target.selectedOptions[0].text };
    try {
      localStorage.voicewrightDevices = JSON.stringify(chosen);
    } catch {} // The choice then lasts until a reload.
    if (!running) return;
    stop();
    start();
  });
  navigator.mediaDevices?.addEventListener("devicechange", listDevices);
  listDevices();
  new MutationObserver(draw).observe(document.documentElement, { childList: true, subtree: true, attributeFilter: ["data-live"] });
})();
