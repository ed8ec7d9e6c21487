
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
const KINDS = [
  {title: 'key', color: t => `hsl(35 ${10 + 6 * t}% ${84 + 3 * t}%)`, has: name => !isFunction(name)},
  {title: 'gap', color: () => 'hsl(0 0% 78%)', has: name => /^\[\w+\]$/.test(names[name])},
  {title: 'kernel', color: t => `hsl(${168 + 26 * t} 48% ${66 + 8 * t}%)`, has: isKernel},
  {title: 'library', color: t => `hsl(${42 + 8 * t} 90% ${66 + 8 * t}%)`, has: isLibrary},
  {title: 'program', color: t => `hsl(${13 + 19 * t} 96% ${73 - 3 * t}%)`, has: () => true},
];
// From -1, gone, to 1, new.
const changeColor = change =>
  `hsl(${change > 0 ? 2 : 214} ${Math.min(90, 400 * Math.abs(change))}% ${91 - 27 * Math.sqrt(Math.abs(change))}%)`;

class FlameGraph {
  constructor(canvas, onZoom) {
    Object.assign(this, {canvas, onZoom, spacer: canvas.parentNode});
    this.scroller = this.spacer.parentNode;
    this.colors = [];
    this.scroller.addEventListener('scroll', () => this.paint());
    canvas.addEventListener('click', event => this.zoom(this.nodeAt(event) ?? this.focus));
    new ResizeObserver(() => requestAnimationFrame(() => {
      if (this.tree && this.width !== this.scroller.clientWidth) this.layOut();
    })).observe(this.scroller);
    addEventListener('resize', () => this.tree && this.paint());
  }

  // `side` gives the widths; `marked` is by name, or null without a search.
  show(tree, side, marked) {
    if (tree !== this.tree || !this.focus.weight.total[side]) this.focus = tree.root;
    Object.assign(this, {tree, side, marked});
    this.zoom(this.focus);
  }

  zoom(node) {
    this.focus = node;
    this.layOut();
    this.onZoom(node);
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
    if (this.marked) return this.marked[name] ? 'hsl(285 80% 76%)' : 'hsl(35 8% 86%)';
    if (selection.isComparison) {
      const now = selection.share(node.weight), base = selection.share(node.weight, BASE);
      return changeColor((now - base) / Math.max(now, base) || 0);
    }
    if (!node.parent) return KINDS[0].color(0);
    if (!selection.event.hasStack) return KINDS.at(-1).color(hashOf(names[name]));
    return this.colors[name] ??= KINDS.find(kind => kind.has(name)).color(hashOf(names[name]));
  }

  paint() {
    const {canvas, scroller} = this, ratio = devicePixelRatio;
    const height = Math.min(this.levels.length * ROW_HEIGHT, parseFloat(getComputedStyle(scroller).maxHeight));
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(this.width * ratio);
    canvas.height = Math.round(height * ratio);
    const context = canvas.getContext('2d'), top = scroller.scrollTop;
    context.scale(ratio, ratio);
    context.font = `11px ${getComputedStyle(canvas).getPropertyValue('--mono')}`;
    context.textBaseline = 'middle';
    const letter = context.measureText('0').width;
    const end = Math.min(this.levels.length, (top + height) / ROW_HEIGHT);
    for (let depth = Math.floor(top / ROW_HEIGHT); depth < end; depth++) {
      const y = depth * ROW_HEIGHT - top;
      context.globalAlpha = depth < this.focus.depth ? 0.55 : 1;
      for (const {node, x, width} of this.levels[depth] ?? []) {
        context.fillStyle = this.colorOf(node);
        if (width < NARROWEST_ROUNDED_BOX) {
          context.fillRect(x, y, width - Math.min(1, width / 4), ROW_HEIGHT - 1);
          continue;
        }
        context.beginPath();
        context.roundRect(x, y, width - 1, ROW_HEIGHT - 1, 2.5);
        context.fill();
        const room = Math.floor((width - 8) / letter);
        if (room < 3) continue;
        context.fillStyle = '#261a12';
        context.fillText(fitName(nameOfNode(node), room), x + 4, y + ROW_HEIGHT / 2, width - 6);
      }
    }
  }

  nodeAt({clientX, clientY}) {
    const area = this.spacer.getBoundingClientRect(), x = clientX - area.left;
    const level = this.levels[Math.floor((clientY - area.top) / ROW_HEIGHT)];
    return level?.find(box => x >= box.x && x < box.x + box.width)?.node;
  }
}

const nameOfNode = node => node.parent ? names[node.id] : 'all';

// Namespaces go first, since neighbours share them.
function fitName(name, room) {
  const scope = /^(\w+|\(anonymous namespace\))::/;
  while (name.length > room && scope.test(name)) name = name.replace(scope, '');
  return name.length > room ? `${name.slice(0, room - 1)}…` : name;
}
