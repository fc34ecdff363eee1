interface PlotlyFigure {
  data: object[];
  layout: { title: { text: string }; height: number };
}

interface Schedule {
  name: string;
  origin: string | null;
  hosts: string[];
  bars: import("../drawing.js").Bar[];
  leases: (Pick<Api.Lease, "id" | "name" | "project" | "kind" | "state" | "vms" | "duration" | "reason"> & {
    submitted: number;
  })[];
  outages: { hosts: string; rows: [number, number][]; start: number; end?: number; reason: string }[];
}

interface StudyReport {
  about: string;
  table: string[][];
  colours: string[];
  errors: string[];
  compared: Record<string, PlotlyFigure>;
  figures: Record<string, PlotlyFigure>;
  period: [number, number];
  schedules: Schedule[];
}

/** A StudyReport, as gzipped JSON in base 64. */
declare const PACKED: string;

declare const Plotly: {
  react(area: HTMLElement, figure: PlotlyFigure & { config: object }): Promise<unknown>;
  downloadImage(area: HTMLElement, options: object): Promise<unknown>;
};
