// Replaces a page's clock with a virtual one, so that frames are reproducible. See the note at the end.
(() => {
  const FRAME_MS = 1000 / 60, NativeDate = Date, startTime = Date.now();
  const timers = new Map();
  let now = 0, lastId = 0, frameCallbacks = new Map();
  const attempt = (work) => { try { work(); } catch (error) { reportError(error); } };
  const schedule = (isRepeating) => (work, delay, ...args) => {
    const wait = Math.max(Number(delay) || 0, 1);
    const run = () => (typeof work === "function" ? work(...args) : (0, eval)(work));
    timers.set(++lastId, { dueTime: now + wait, interval: isRepeating ? wait : 0, run });
    return lastId;
  };
  window.setTimeout = schedule(false);
  window.setInterval = schedule(true);
  window.clearTimeout = window.clearInterval = (id) => { timers.delete(id); };
  window.requestAnimationFrame = (callback) => { frameCallbacks.set(++lastId, callback); return lastId; };
  window.cancelAnimationFrame = (id) => { frameCallbacks.delete(id); };
  performance.now = () => now;
  NativeDate.now = () => startTime + Math.round(now);
  window.Date = new Proxy(NativeDate, {
    construct: (target, input, ctor) => Reflect.construct(target, input.length ? input : [Date.now()], ctor),
  });

  async function runTimers(endTime) {
    for (;;) {
      let id, next;
      for (const [key, timer] of timers) {
        if (timer.dueTime <= endTime && (!next || timer.dueTime < next.dueTime)) [id, next] = [key, timer];
      }
      if (!next) return;
      now = next.dueTime;
      if (next.interval) next.dueTime += next.interval; else timers.delete(id);
      attempt(next.run);
      for (let microtask = 0; microtask < 8; microtask++) await null;  // Lets promises set timers.
    }
  }

  async function advance(target) {
    while (now < target) {
      const endTime = Math.min(now + FRAME_MS, target), elapsed = endTime - now;
      for (const animation of document.getAnimations()) {
        if (animation.playState === "running") animation.currentTime += elapsed * animation.playbackRate;
      }
      await runTimers(endTime);
      now = endTime;
      const due = frameCallbacks;
      frameCallbacks = new Map();
      due.forEach((work) => attempt(() => work(now)));
    }
    for (const svg of document.querySelectorAll("svg")) {
      if (!svg.ownerSVGElement && !svg.animationsPaused()) svg.setCurrentTime(now / 1000);
    }
  }
  Object.defineProperty(window, "__advanceClock", { value: advance });
})();
// The stack trace of an error in a page's callback includes this file's frames, and the agent and the judge
// read it in `script_errors`. The names `run`, `attempt`, `runTimers`, `advance` and `work`, and the line and
// column of each call, are therefore part of the evaluation: reformatting changes what those models read.
