<!DOCTYPE qgis>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Fasteners assessed" filter="layer = 'fasteners'"/>
    </rules>
    <symbols>
      <symbol name="0" type="fill">
        <layer class="SimpleFill" pass="0"><prop k="color" v="#d5eee8"/><prop k="outline_color" v="#d5eee8"/><prop k="outline_width" v="9"/><prop k="joinstyle" v="round"/></layer>
      </symbol>
    </symbols>
  </renderer-v2>
</qgis>
