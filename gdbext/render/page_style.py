"""The style sheet of a page. Charts take their colours from its variables."""

CSS = """
:root { color-scheme: light dark; --paper: #fff; --ink: #1c2128; --dim: #5c6672; --rule: #d8dde3;
  --panel: #f5f7f9; --error: #c62828; --warning: #a86400; --note: #1769aa; --clean: #2e7d32;
  --busy: #3f7fc4; --idle: #6fb574; --off: #aab2bb; --marked: #fde7e7; --keyword: #7b3fb3; }
@media (prefers-color-scheme: dark) {
  :root { --paper: #14181d; --ink: #dde3ea; --dim: #97a1ad; --rule: #333b45; --panel: #1c2229;
    --error: #f47067; --warning: #e0a63c; --note: #6cb6ff; --clean: #6bc46d; --off: #566070;
    --marked: #452222; --keyword: #d2a8ff; }
}
body { margin: 0 auto; padding: 24px; max-width: 1100px; background: var(--paper); color: var(--ink);
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { font-size: 24px; margin: 0 0 12px; }
h2 { font-size: 18px; margin: 32px 0 8px; padding-bottom: 4px; border-bottom: 1px solid var(--rule); }
h3 { font-size: 15px; margin: 18px 0 4px; }
p { margin: 4px 0; white-space: pre-wrap; }
pre, code { font: 13px/1.45 ui-monospace, monospace; }
pre { margin: 6px 0; padding: 8px 12px; background: var(--panel); border-radius: 6px; overflow-x: auto; }
mark { display: inline-block; min-width: 100%; background: var(--marked); color: inherit; }
.k, .kt, .cp { color: var(--keyword); } .s, .sc, .mi, .mh { color: var(--note); }
.c, .cm, .c1, .dim, footer { color: var(--dim); }
.error { --tone: var(--error); } .warning, .incomplete { --tone: var(--warning); }
.note { --tone: var(--note); } .clean { --tone: var(--clean); } .findings { --tone: var(--error); }
.busy { --tone: var(--busy); } .idle { --tone: var(--idle); } .off { --tone: var(--off); }
p.error, p.warning, p.note, p.clean { color: var(--tone); font-weight: 600; }
.status { margin-left: 12px; padding: 2px 10px; border-radius: 12px; font-size: 14px; vertical-align: middle;
  background: var(--tone); color: var(--paper); }
.finding { margin: 10px 0; padding: 6px 12px; border-left: 4px solid var(--tone); background: var(--panel); }
.finding b { color: var(--tone); }
.scroll { overflow-x: auto; }
table { margin: 4px 0 10px; border-collapse: collapse; font-size: 14px; overflow-wrap: normal; }
th, td { padding: 2px 16px 2px 0; text-align: left; vertical-align: top; white-space: pre-wrap; }
th { color: var(--dim); font-weight: 500; border-bottom: 1px solid var(--rule); }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.bar { width: 320px; height: 14px; margin-top: 4px; background: var(--panel); }
.bar div { height: 100%; background: var(--busy); }
summary { cursor: pointer; } details { margin: 4px 0; }
.tiles { display: flex; flex-wrap: wrap; gap: 3px; margin: 6px 0; }
.tiles i, .legend i { display: inline-block; width: 12px; height: 12px; border-radius: 2px; background: var(--tone); }
.tiles.labelled i { width: auto; height: auto; padding: 3px 8px; color: var(--paper); font: 600 12px monospace; }
.legend i { margin: 0 4px -1px 0; } .legend span { margin-right: 14px; white-space: nowrap; }
svg { max-width: 100%; height: auto; } svg text { fill: var(--dim); font-size: 12px; }
footer { margin-top: 32px; font-size: 13px; }
"""
