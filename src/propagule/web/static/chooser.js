// Opens a dropped file in one of the interactive pages.
import { byId, fill, onFiles, upload } from "./workbench.js";

const zone = byId("drop");
if (zone) {
  onFiles(zone, async (files) => {
    try {
      if (files.length > 1) throw new Error("Drop one file at a time.");
      const [file] = await upload(files);
      location.assign(`${zone.dataset.address}?${new URLSearchParams({ file })}`);
    } catch (error) {
      fill("drop-error", error.message);
    }
  });
}
