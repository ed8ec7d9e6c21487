
// The flame graph: a canvas as high as its window, redrawn as that scrolls.

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 0.6;
const NARROWEST_ROUNDED_BOX = 12;

function hashOf(text) {
  let hash = 2166136261;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 16777619);
  return (hash >>> 8) / 2 ** 24;
}

const isLibrary = name => /\.so(\.|$)|^\[vdso/.test(data.modules[name]);
const RUNTIME_HUES = {python: 98, jvm: 335, v8: 68};
const KINDS = [
  {title: 'key', color: t => `hsl(35 ${10 + 6 * t}% ${84 + 3 * t}%)`, has: name => !isFunction(name)},
  {title: 'gap', color: () => 'hsl(0 0% 78%)', has: name => /^\[\w+\]$/.test(names[name])},
  {title: 'kernel', color: t => `hsl(${168 + 20 * t} 48% ${66 + 8 * t}%)`, has: isKernel},
  ...[...new Set(Object.values(frames.runtimeOfName))].map(title => ({
    title,
    color: t => `hsl(${(Object.hasOwn(RUNTIME_HUES, title) ? RUNTIME_HUES[title] : 125) + 14 * t} 62% ${70 + 7 * t}%)`,
    has: name => frames.runtimeOfName[name] === title,
  })),
  {title: 'library', color: t => `hsl(${42 + 8 * t} 90% ${66 + 8 * t}%)`, has: isLibrary},
  {title: 'program', color: t => `hsl(${13 + 19 * t} 96% ${73 - 3 * t}%)`, has: () => true},
];
// By STATES. Running code keeps its own colour.
const STATE_COLORS = [KINDS.at(-1).color(0.5), 'hsl(255 70% 82%)', 'hsl(212 45% 82%)', 'hsl(208 88% 68%)'];
const MATCH_COLOR = 'hsl(285 80% 76%)';
// From -1, gone, to 1, new.
const changeColor = change =>
  `hsl(${change > 0 ? 2 : 214} ${change === 0 ? 0 : 90}% ${change === 0 ? 86 : 86 - 24 * Math.sqrt(Math.abs(change))}%)`;
const styleOf = property => getComputedStyle(document.body).getPropertyValue(property);

// Gives a context that counts in CSS pixels.
function sizeCanvas(canvas, width, height) {
  canvas.style.height = `${height}px`;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext('2d');
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${styleOf('--mono')}`;
  context.textBaseline = 'middle';
  return context;
}

const nameOfNode = node => node.parent ? names[node.id] : 'all';

class FlameGraph {
  // `on` has zoom(node), open(node) and point(node, x, y).
  constructor(canvas, on) {
    Object.assign(this, {canvas, on, spacer: canvas.parentNode, scroller: canvas.parentNode.parentNode, colors: []});
    const at = act => event => {
      const node = this.nodeAt(event);
      if (node) act(this.cursor = node);
    };
    this.scroller.onscroll = canvas.onfocus = () => this.paint();
    canvas.onblur = () => {
      on.point(null);
      this.paint();
    };
    canvas.onclick = at(on.zoom);
    canvas.onmousemove = event => on.point(this.nodeAt(event), event.clientX, event.clientY);
    canvas.onmouseleave = () => on.point(null);
    canvas.onkeydown = event => this.press(event);
    new ResizeObserver(() => requestAnimationFrame(() => {
      if (this.tree && this.width !== this.scroller.clientWidth) this.layOut();
    })).observe(this.scroller);
  }

  // `side` gives the widths; `marked` is by name, or null without a search.
  show(view) {
    const isAnotherTree = view.tree.inverted !== this.tree?.inverted;
    if (view.tree !== this.tree || view.focus !== this.focus) this.cursor = view.focus;
    const hasMoved = view.focus !== this.focus;
    Object.assign(this, view);
    this.layOut();
    if (isAnotherTree) this.scroller.scrollTop = 0;
    if (hasMoved) this.reveal(this.focus);
  }

  layOut() {
    this.width = this.scroller.clientWidth;
    this.levels = [];
    const place = (node, x, width) => (this.levels[node.depth] ??= []).push({node, x, width});
    for (let node = this.focus; node; node = node.parent) place(node, 0, this.width);
    const scale = this.width / this.focus.weight.total[this.side];
    for (let depth = this.focus.depth; this.levels[depth]; depth++) {
      for (let {node, x} of this.levels[depth]) {
        for (const child of this.tree.children(node)) {
          const width = child.weight.total[this.side] * scale;
          if (width >= NARROWEST_BOX) place(child, x, width);
          x += width;
        }
      }
    }
    this.spacer.style.height = `${this.levels.length * ROW_HEIGHT}px`;
    this.paint();
  }

  colorOf(node) {
    const {selection} = this.tree, name = node.id;
    if (this.marked) return this.marked[name] ? MATCH_COLOR : 'hsl(35 8% 86%)';
    if (selection.isComparison && this.inShares) {
      const now = selection.share(node.weight), base = selection.share(node.weight, BASE);
      return changeColor(Math.abs(now - base) < 0.0005 ? 0 : (now - base) / Math.max(now, base));
    }
    if (selection.isComparison) {
      const {before, after, isSignificant} = this.changeOf(node);
      return changeColor(isSignificant ? (after - before) / Math.max(before, after) : 0);
    }
    if (!node.parent) return KINDS[0].color(0);
    if (!selection.event.hasStack) return KINDS.at(-1).color(hashOf(names[name]));
    return this.colors[name] ??= KINDS.find(kind => kind.has(name)).color(hashOf(names[name]));
  }

  changeOf(node) {
    return this.tree.selection.change(node.weight, node.id, this.tree.inverted);
  }

  paint() {
    if (!this.tree) return;
    const {canvas, scroller} = this, top = scroller.scrollTop;
    const height = Math.min(this.levels.length * ROW_HEIGHT, parseFloat(getComputedStyle(scroller).maxHeight));
    const context = sizeCanvas(canvas, this.width, height), letter = context.measureText('0').width;
    const [muted, ink] = ['--line', '--ink'].map(styleOf);
    const end = Math.min(this.levels.length, (top + height) / ROW_HEIGHT);
    for (let depth = Math.floor(top / ROW_HEIGHT); depth < end; depth++) {
      const y = depth * ROW_HEIGHT - top, isCaller = depth < this.focus.depth;
      for (const {node, x, width} of this.levels[depth] ?? []) {
        const inner = width - Math.min(1, width / 4);
        context.fillStyle = isCaller ? muted : this.colorOf(node);
        if (width < NARROWEST_ROUNDED_BOX) {
          context.fillRect(x, y, inner, ROW_HEIGHT - 1);
        } else {
          context.beginPath();
          context.roundRect(x, y, inner, ROW_HEIGHT - 1, 2.5);
          context.fill();
        }
        if (!isCaller) this.paintWaiting(context, node, x + inner, y, inner);
        const room = Math.floor((width - 8) / letter);
        context.fillStyle = isCaller ? ink : '#261a12';
        if (room >= 3) context.fillText(fitName(nameOfNode(node), room), x + 4, y + ROW_HEIGHT / 2, width - 6);
      }
    }
    const cursor = this.boxOf(this.cursor);
    if (!cursor || (!canvas.matches(':focus-visible') && !this.marked?.[cursor.node.id])) return;
    Object.assign(context, {strokeStyle: ink, lineWidth: 2});
    context.strokeRect(cursor.x + 1, cursor.node.depth * ROW_HEIGHT - top + 1, Math.max(1, cursor.width - 3), ROW_HEIGHT - 3);
  }

  // From the right end of a box, as much of it as was spent in each way of waiting. A script's frame
  // keeps a strip of its own colour.
  paintWaiting(context, {id, weight}, right, y, width) {
    if (!weight.byState || this.marked || this.tree.selection.isComparison) return;
    const height = ROW_HEIGHT - (frames.runtimeOfName[id] ? 5 : 1);
    for (let state = STATES.length - 1; state > 0; state--) {
      const part = width * weight.byState[state] / weight.total[NEW];
      context.fillStyle = STATE_COLORS[state];
      context.fillRect(right -= part, y, part, height);
    }
  }

  boxOf(node) {
    return this.levels[node.depth]?.find(box => box.node === node);
  }

  nodeAt({clientX, clientY}) {
    const area = this.spacer.getBoundingClientRect(), x = clientX - area.left;
    const level = this.levels[Math.floor((clientY - area.top) / ROW_HEIGHT)];
    return level?.find(box => x >= box.x && x < box.x + box.width)?.node;
  }

  reveal(node) {
    const {scroller} = this, y = node.depth * ROW_HEIGHT, room = scroller.clientHeight;
    if (y < scroller.scrollTop || y + 2 * ROW_HEIGHT > scroller.scrollTop + room) scroller.scrollTop = y - room / 3;
    this.paint();
  }

  moveCursor(node) {
    this.reveal(this.cursor = node);
    const area = this.spacer.getBoundingClientRect();
    this.on.point(node, area.left + (this.boxOf(node)?.x ?? 0), area.top + (node.depth + 0.5) * ROW_HEIGHT);
  }

  press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const {cursor} = this, level = this.levels[cursor.depth] ?? [], index = level.indexOf(this.boxOf(cursor));
    const below = (this.levels[cursor.depth + 1] ?? []).filter(box => box.node.parent === cursor);
    const move = node => () => this.moveCursor(node ?? cursor);
    const action = new Map(Object.entries({
      ArrowUp: move(cursor.parent),
      ArrowDown: move(below.sort((a, b) => b.width - a.width)[0]?.node),
      ArrowLeft: move(level[index - 1]?.node),
      ArrowRight: move(level[index + 1]?.node),
      Enter: () => this.on.zoom(cursor),
      Backspace: () => this.on.zoom(this.focus.parent ?? this.focus),
      f: () => this.on.open(cursor),
    })).get(event.key);
    if (!action) return;
    event.preventDefault();
    action();
  }
}
