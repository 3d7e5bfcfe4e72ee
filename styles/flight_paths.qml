<!DOCTYPE qgis>
<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Flight path"/>
    </rules>
    <symbols>
      <symbol name="0" type="line"><layer class="SimpleLine" pass="0"><prop k="line_color" v="68,119,170,150"/><prop k="line_width" v="0.25"/><prop k="line_style" v="dot"/></layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
